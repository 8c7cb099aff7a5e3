## The matrix products that the tiled kernels are made of; clgen/kernels/attention/products.py describes them.
##
## Every product is sums[column][run] += left * right, where `right` is a vector read along a row of local memory.
## Operands pass through `stage` a few steps of the depth at a time, so the head size does not limit the tile.
<%namespace name="rows" file="rows.mako"/>

<%def name="begin()">
<% patch_rows, patch_columns = tiling.patch %>
__local ${real} weights[${tiling.tile_columns * tiling.pitch}] __attribute__((aligned(128)));
__local ${real} stage[${tiling.stage_size}] __attribute__((aligned(128)));
% if problem.dropout:
__local uchar kept[${tiling.tile_columns * tiling.pitch}] __attribute__((aligned(16)));
% endif
/* 32 neighbours cover a compact patch of the tile, in pairs that read the same vector: GPUs serve those at once. */
const int item = get_local_id(0), patch = item / ${patch_rows * patch_columns};
% if patch_columns > 1:
const int row_in_patch = item / 2 % ${patch_rows}, column_in_patch = item / ${2 * patch_rows} % ${patch_columns // 2} * 2 + item % 2;
% else:
const int row_in_patch = item % ${patch_rows}, column_in_patch = 0;
% endif
const int down = patch % ${tiling.group_rows // patch_rows}, across = patch / ${tiling.group_rows // patch_rows} * ${patch_columns} + column_in_patch;
const int item_row = down * ${patch_rows * tiling.item_rows} + row_in_patch * ${tiling.vector_width}, item_column = across * ${tiling.item_columns};
const ${vector} lanes = (${vector})(${", ".join(map(compute.literal, range(tiling.vector_width)))});
% for index, count in enumerate(staged_counts):
${stored} staged${index}[${count}];
% endfor
</%def>

## Loops over the vectors that a work-item holds.
<%def name="each(columns, runs=None)">\
#pragma unroll
for (int j = 0; j < ${columns}; j++)
#pragma unroll
for (int i = 0; i < ${runs or tiling.runs}; i++)\
</%def>

<%def name="zeros(name, columns)">
${vector} ${name}[${columns}][${tiling.runs}];
${each(columns)} ${name}[j][i] = ${compute.zero};
</%def>

## Inside `each`: the row of the vector's first lane, and its place in `weights` and `kept`.
<%def name="row()">(item_row + i * ${tiling.run_step})</%def>
<%def name="place()">(item_column + j) * ${tiling.pitch} + ${row()}</%def>
<%def name="weight()">*(__local ${vector} *)&weights[${place()}]</%def>
<%def name="keeps()">convert_${vector}(*(__local const uchar${tiling.vector_width} *)&kept[${place()}])</%def>

## GPUs have an instruction for powers of two. The product's rounding only shows in weights that are tiny anyway.
<%def name="exp(value)">exp2((${value}) * ${compute.literal(1.4426950408889634)})</%def>

<%def name="slots(block)">
<% count, per_row = block.rows * block.columns // access, block.columns // access %>
% if staged_counts:
#pragma unroll
% endif
for (int turn = 0; turn < ${-(-count // group_size)}; turn++) {
  % if group_size % per_row:
  const int y = (uint)(turn * ${group_size} + item) / ${per_row}, x = (uint)(turn * ${group_size} + item) % ${per_row} * ${access};
  % else:
  const int y = (uint)item / ${per_row} + turn * ${group_size // per_row}, x = (uint)item % ${per_row} * ${access};
  % endif
  % if count % group_size:
  if (y < ${block.rows})
  % endif
  {
  ${caller.body()}
  }
}
</%def>

<%def name="read(block, target)">
const index_t position = ${block.first_row} + y, feature = ${block.first_column} + x;
${target} = 0;
if (position < ${block.row_count} && feature < ${block.column_count})
  ${target} = *(__global const ${stored} *)(${views.address(block.operand, "position", "feature", access)});
</%def>

## On GPUs a block is read into registers while the previous one is multiplied.
<%def name="fetch(blocks)">
% for index, block in enumerate(blocks if staged_counts else ()):
<%self:slots block="${block}">${read(block, f"staged{index}[turn]")}</%self:slots>
% endfor
</%def>

<%def name="put(block, index)">
<% values = [dtype.decode(f"piece.s{lane}" if access > 1 else "piece") for lane in range(access)] %>
<%self:slots block="${block}">
% if staged_counts:
const ${stored} piece = staged${index}[turn];
% else:
${stored} piece;
${read(block, "piece")}
% endif
% if block.transposed:
  % for lane, value in enumerate(values):
stage[${block.start} + (x + ${lane}) * ${block.pitch} + y] = ${value};
  % endfor
% else:
<% whole = real + str(access) * (access > 1) %>
*(__local ${whole} *)&stage[${block.start} + y * ${block.pitch} + x] = (${whole})(${", ".join(values)});
% endif
</%self:slots>
</%def>

## Adds the product to `sums`. Its first blocks have been fetched; it fetches those that are `following`.
## PoCL copies all the code after a barrier that may be skipped, which takes hours when several such loops follow each
## other. So the test is at the end.
<%def name="multiply(product, sums, following)">
for (index_t step = 0; ; step += ${tiling.tile_depth}) {
% for index, block in enumerate(product.blocks("step")):
  ${put(block, index)}
% endfor
  barrier(CLK_LOCAL_MEM_FENCE);
% if staged_counts:
  if (step + ${tiling.tile_depth} < ${product.depth}) {
    ${fetch(product.blocks(f"step + {tiling.tile_depth}"))}
  } else {
    ${fetch(following)}
  }
% endif
  if (${product.needed}) {
    #pragma unroll${"" if staged_counts else " 1"}
    for (int k = 0; k < ${tiling.tile_depth}; k += ${4 if product.left_along_depth else 1}) {
% if product.left_along_depth and 4 * product.runs < product.columns:
      ${vector} right[4][${product.runs}];
      ${each(4, product.runs)} right[j][i] = *(__local const ${vector} *)&${product.right("(k + j)")};
      ${each(product.columns, product.runs)} {
        const ${real}4 left = *(__local const ${real}4 *)&${product.left};
  % for lane in range(4):
        ${sums}[j][i] = left.s${lane} * right[${lane}][i] + ${sums}[j][i];
  % endfor
      }
% elif product.left_along_depth:
      ${real}4 left[${product.columns}];
      #pragma unroll
      for (int j = 0; j < ${product.columns}; j++) left[j] = *(__local const ${real}4 *)&${product.left};
  % for lane in range(4):
      #pragma unroll
      for (int i = 0; i < ${product.runs}; i++) {
        const ${vector} right = *(__local const ${vector} *)&${product.right(f"(k + {lane})")};
        #pragma unroll
        for (int j = 0; j < ${product.columns}; j++) ${sums}[j][i] = left[j].s${lane} * right + ${sums}[j][i];
      }
  % endfor
% else:
      ${each(product.columns // 4, product.runs)} {
        const ${real}4 left = *(__local const ${real}4 *)&${product.left};
        const ${vector} right = *(__local const ${vector} *)&${product.right("k")};
  % for lane in range(4):
        ${sums}[4 * j + ${lane}][i] = left.s${lane} * right + ${sums}[4 * j + ${lane}][i];
  % endfor
      }
% endif
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  if (step + ${tiling.tile_depth} >= ${product.depth}) break;
}
</%def>

## Puts the tile's mask into `weights` and its dropout into `kept`, walking along the keys as memory does.
<%def name="mask_and_dropout(queries, keys, query_pitch, key_pitch)">
% if problem.mask:
#pragma unroll 8
for (int turn = 0; turn < ${queries * keys // group_size}; turn++) {
  const uint slot = turn * ${group_size} + item;
  const int y = slot / ${keys}, x = slot % ${keys};
  weights[y * ${query_pitch} + x * ${key_pitch}] = ${views.bias("min(first_query + y, query_count - 1)", "min(first_key + x, key_count - 1)")};
}
% endif
% if problem.dropout:
#pragma unroll ${1 if tiling.result_vectors else 2}
for (int turn = 0; turn < ${queries * keys // 4 // group_size}; turn++) {
  const uint slot = turn * ${group_size} + item;
  const int y = slot / ${keys // 4}, x = slot % ${keys // 4} * 4;
  const ulong block = ${views.dropout_block("first_query + y", "first_key + x")};
  % for word in range(4):
  kept[y * ${query_pitch} + (x + ${word}) * ${key_pitch}] = ${views.is_kept("block", word)};
  % endfor
}
% endif
</%def>

## Inside `each`: applies the problem's expressions to the vector `score`, whose lanes count as `lane`.
<%def name="modify(query, key, slopes=None)">
<% width, slopes = tiling.vector_width, slopes if problem.slope is not None else None %>
${real} lane_scores[${width}]${f", lane_slopes[{width}]" if slopes else ""};
vstore${width}(score, 0, lane_scores);
for (int lane = 0; lane < ${width}; lane++) {
  ${real} score = lane_scores[lane];
  ${rows.modify("head", query, key, bool(slopes))}
  lane_scores[lane] = score;
% if slopes:
  lane_slopes[lane] = slope;
% endif
}
score = vload${width}(0, lane_scores);
% if slopes:
${slopes} = vload${width}(0, lane_slopes);
% endif
</%def>

## Writes sums whose lanes are positions and whose columns are features, each multiplied by `factor`.
<%def name="write(operand, sums, factor, first_row, row_count, feature_count)">
<% width = views.width(operand) %>
#pragma unroll
for (int j = 0; j < ${features}; j += ${width})
#pragma unroll
for (int i = 0; i < ${tiling.runs}; i++) {
  const index_t position = ${first_row} + ${row()}, feature = first_feature + across * ${features} + j;
  if (feature < ${feature_count}) {
    const ${vector} ${", ".join(f"part{part} = {sums}[j + {part}][i] * {factor}" for part in range(width))};
% for lane in range(tiling.vector_width):
    if (position + ${lane} < ${row_count}) ${vectors.store(dtype, views.address(operand, f"position + {lane}", "feature", width), [f"part{part}.s{lane:x}" for part in range(width)])}
% endfor
  }
}
</%def>

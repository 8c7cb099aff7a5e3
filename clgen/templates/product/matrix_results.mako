## The end of a product on matrix units. `finished` holds `lines` rows of sums, and TILE_ROW gives their places in the tile.
<%! import math %>

<%def name="store(tiling, lines, longest_batch=1)">
<%
  lanes = math.gcd(tiling.tile.columns // results.width, group_size)
  step = group_size // lanes
  batch = math.gcd(max(lines // step, 1), 1 << longest_batch.bit_length() - 1)
  vector = ("int" if tiling.arithmetic == "i8" else "float") + str(results.width) * (results.width > 1)
  sums = [f"run.s{lane}" for lane in range(results.width)] if results.width > 1 else ["run"]
%>
% if tiling.is_split:
${repair(tiling.tile.columns, tiling.row_pitch, lines)}
barrier(CLK_LOCAL_MEM_FENCE);
% endif
for (uint j = item % ${lanes} * ${results.width}; j < ${tiling.tile.columns}; j += ${lanes * results.width}) {
  const index_t column = first_column + j;
  if (column >= column_count) break;
  ${columns.locate("column")}
  #pragma unroll ${max(4 // batch, 1)}
  for (uint first = item / ${lanes}; first < ${lines}; first += ${batch * step}) {
    /* A load cannot pass a store, which might be to the same place. So a batch of rows is read first, and without a
       branch: past the edge, the last row is read again. */
    ${results.declare(batch)}
    #pragma unroll
    for (uint at = 0; at < ${batch}; at++) {
      const index_t row = min((index_t)(first_row + TILE_ROW(first + at * ${step})), row_count - 1);
      ${rows.locate("row")}
      ${results.read("at", tiles, rows, columns)}
    }
    #pragma unroll
    for (uint at = 0; at < ${batch}; at++) {
      const uint line = first + at * ${step};
      const index_t row = first_row + TILE_ROW(line);
      if (row < row_count) {
        ${rows.locate("row")}
        const ${vector} run = *(__local const ${vector} *)(finished + line * ${tiling.row_pitch} + j);
        ${results.store("at", [f"(long){each}" for each in sums] if tiling.arithmetic == "i8" else sums, tiles, rows, columns)}
      }
    }
  }
}
</%def>

## A split sum that is not finite is computed again in plain float32, which gives infinities and NaN their exact meaning.
<%def name="repair(width, pitch, lines)">
#pragma unroll 1
for (uint at = item * 4; at < ${lines * width}; at += ${group_size * 4}) {
  __local float *const run = finished + at / ${width} * ${pitch} + at % ${width};
  const float4 found = *(__local const float4 *)run;
  if (isfinite(found.s0 + found.s1 + found.s2 + found.s3)) continue;
  #pragma unroll 1
  for (uint lane = 0; lane < 4; lane++) {
    const index_t row = first_row + TILE_ROW(at / ${width}), column = first_column + at % ${width} + lane;
    if (isfinite(run[lane]) || row >= row_count || column >= column_count) continue;
% for loader, side in zip(loaders, ("row", "column")):
    ${loader.outer.locate(side)}
% endfor
    float total = ${dtype.zero};
    #pragma unroll 1
    for (index_t k = depth_begin; k < depth_end && !isnan(total); k++) {
% for loader in loaders:
      ${loader.depth.locate("k")}
      float ${loader.name}_value = ${dtype.zero};
<% conditions = [inside(kernel, w, f"{w.name}_start + {loader.outer.offset(w.name)} + {loader.depth.offset(w.name)}") for w in loader.windows] %>\
      if (${" && ".join(conditions) or "true"}) {
        ${loader.name}_value = ${loader.name}[${loader.name}_start + ${tiles.offset(loader.name)} + ${loader.outer.offset(loader.name)} + ${loader.depth.offset(loader.name)}];
      }
% endfor
      total = left_value * right_value + total;
    }
    run[lane] = total;
  }
}
</%def>

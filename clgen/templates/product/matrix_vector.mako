## Each work-item reads runs of the matrix, along whichever index is contiguous, and multiplies them by all the vectors.
## Along the depth it reads LINES rows of the matrix, which share the vectors' loads. Each `sharing` of them lie in the same bytes.
## A gated product has two MATRICES, at the same offsets from different pointers.
## With `pairs`, a matrix unit multiplies, for which a warp's lanes must keep in step.
<%namespace name="lanes" file="lanes.mako"/>
<%namespace name="loops" file="../loops.mako"/>
<%namespace name="positions" file="tile_positions.mako"/>
<%namespace name="staging" file="staged_vectors.mako"/>
<%namespace name="tables" file="tables.mako"/>
<%
  width, along_depth = matrix.reader.width, matrix.along_depth
  outer_lanes = group_size // depth_lanes
  outer_width, depth_width = (1, width) if along_depth else (width, 1)
  own = lines * outer_width  # a work-item's results for each vector
  piece = min(width, 8) if along_depth else width  # the lanes that are unpacked at once
  lane_step = 1 if along_depth else outer_lanes
  near = min(max(sub_group // lane_step, 1), depth_lanes)  # those of a result that lie in one sub-group
  parts = depth_lanes // near
  totals = vector.reader.prologue.totals if vector.reader.prologue else ()
  value, scale = matrix.reader.factored() if along_depth and not pairs else (None, None)
  run_sums = "sums" if scale is None else "unscaled"
  packed = pairs.of_vector("factors", not vector.reader.prologue) if pairs else stage and stage.words_of("factors")
%>
## Fills `target` with a run of the vector `which`.
<%def name="read_vector(target, position, root=None)">
{
  ${vector.depth.locate(position)}
  ${vector.reader.declare()}
  ${vector.reader.load(lambda view: f"{view}_at[which] + {vector.depth.offset(view)}")}
  ${vector.reader.compute(target, dtype, root=root, totals="totals[which]")}
}
</%def>
<%def name="read_factors(start)">
EACH(run, ${min(matrix.reader.width, 8) // vector.reader.width}) ${read_vector(f"(factors + run * {vector.reader.width})", f"first + {start} + run * {vector.reader.width}")}
</%def>
<%def name="multiply_pairs(start)">
{
  uint weights[MATRICES][LINES][4];
  EACH(term, MATRICES) EACH(line, LINES) {
    ${choose_matrix()}
    ${pairs.compute("weights[term][line]", "[term][line]", start)}
% if has_tail:
    EACH(pair, 4) weights[term][line][pair] &= kept;
% endif
  }
  EACH(which, VECTORS) {
% if stage:
    const uint4 words = ${staging.piece(start)};
% else:
    float factors[8];
    ${read_factors(start)}
    const uint4 words = (uint4)(${", ".join(packed)});
% endif
    const uint paired[4] = {${", ".join(f"words.s{pair}" + " & kept" * has_tail for pair in range(4))}};
    EACH(term, MATRICES) EACH(line, LINES / 2) EACH(step, 2) {
      clgen_dot(dots[term][which][line], weights[term][2 * line] + 2 * step, weights[term][2 * line + 1] + 2 * step, paired + 2 * step);
    }
  }
}
</%def>
<%def name="choose_matrix()">
% for name, (other, stored) in gate.items():
__global const ${stored.storage_type} *const ${name} = term ? ${other} : ${name}_first;
const ulong ${name}_offset = term ? ${other}_offset : ${name}_first_offset;
% endfor
</%def>
${loops.define_each()}
#define VECTORS ${count}
#define LINES ${lines}
#define MATRICES ${2 if gate else 1}
${staging.declare(2 if gate else 1, count * own * outer_lanes, parts)}
% for name, (other, stored) in gate.items():
__global const ${stored.storage_type} *const ${name}_first = ${name};
const ulong ${name}_first_offset = ${name}_offset;
% endfor
${tables.declare(prologues, by_bytes)}
${lanes.split(along_depth)}
${positions.locate_tile()}
% for factor, extent in ((matrix, "LINES"), (vector, "VECTORS")):
  % for view in factor.tracked:
index_t ${view}_at[${extent}];
  % endfor
% endfor
EACH(line, LINES) {
  /* Past the edge the last elements are read again. They only reach results that are never stored. */
  const index_t outer = min((index_t)(first_${side} + outer_lane * ${own} + line - line % ${sharing}), (index_t)(${side}_count - ${outer_width * sharing}));
  ${matrix.outer.locate("outer")}
% for view in matrix.tracked:
  ${view}_at[line] = ${matrix.outer_offset(view, tiles)} + line % ${sharing} * ${sharing_strides[view]};
% endfor
}
EACH(which, VECTORS) {
  ${vector.outer.locate("which")}
% for view in vector.tracked:
  ${view}_at[which] = ${vector.outer_offset(view, tiles)};
% endfor
}
% if totals:

/* Every work-group sums the vectors for itself, which costs less than a launch. */
__local ${dtype.c_type} by_item[VECTORS][${group_size}], by_band[VECTORS][${bands}];
${dtype.c_type} totals[VECTORS][${len(totals)}];
  % for number, total in enumerate(totals):
EACH(which, VECTORS) {
  ${dtype.c_type} sum = ${dtype.zero}, terms[${vector.reader.width}];
  for (index_t first = item * ${vector.reader.width}; first < depth; first += ${group_size * vector.reader.width}) {
    ${read_vector("terms", "first", total)}
    sum += ${" + ".join(vectors.lanes("terms", vector.reader.width))};
  }
  by_item[which][item] = sum;
}
barrier(CLK_LOCAL_MEM_FENCE);
if (item < ${bands}) EACH(which, VECTORS) {
  ${dtype.c_type} sum = ${dtype.zero};
  EACH(at, ${group_size // bands}) sum += by_item[which][at * ${bands} + item];
  by_band[which][item] = sum;
}
barrier(CLK_LOCAL_MEM_FENCE);
EACH(which, VECTORS) {
  totals[which][${number}] = ${dtype.zero};
  EACH(band, ${bands}) totals[which][${number}] += by_band[which][band];
}
  % endfor
% endif

${dtype.c_type} sums[MATRICES][VECTORS][${own}][${ways}];
EACH(term, MATRICES) EACH(which, VECTORS) EACH(result, ${own}) EACH(way, ${ways}) sums[term][which][result][way] = ${dtype.zero};
% if pairs:
float dots[MATRICES][VECTORS][LINES / 2][4] = {{{{0}}}};
% endif
<%staging:each_part read="${read_factors}" words="${packed}">
#pragma unroll ${in_flight}
% if pairs:
for (index_t reached = part_begin; reached < part_end; reached += ${depth_lanes * depth_width}) {
  % if has_tail:
  const uint kept = reached + depth_lane * ${depth_width} < part_end ? ~0U : 0U;
  % endif
  const index_t first = reached + ${"(kept ? depth_lane : 0)" if has_tail else "depth_lane"} * ${depth_width};
% else:
for (index_t first = part_begin + depth_lane * ${depth_width}; first < part_end; first += ${depth_lanes * depth_width}) {
% endif
  ${matrix.depth.locate("first")}
  ${matrix.reader.declare("[MATRICES][LINES]")}
  EACH(term, MATRICES) EACH(line, LINES) {
    ${choose_matrix()}
    ${matrix.reader.load(lambda view: f"{view}_at[line] + {matrix.depth.offset(view)}", "[term][line]")}
  }
% if scale is not None:
  ${dtype.c_type} unscaled[MATRICES][VECTORS][LINES][${ways}] = {{{{${dtype.zero}}}}};
% endif
% for start in range(0, width, piece):
  % if pairs:
  ${multiply_pairs(start)}
  <% continue %>
  % endif
  {
    ${dtype.c_type} weights[MATRICES][LINES][${piece}], factors[${piece}];
    EACH(term, MATRICES) EACH(line, LINES) {
      ${choose_matrix()}
  % if by_bytes:
      ${by_bytes.compute("weights[term][line]", "[term][line]", start)}
  % else:
      ${matrix.reader.compute("weights[term][line]", dtype, "[term][line]", range(start, start + piece), value)}
  % endif
    }
    EACH(which, VECTORS) {
  % if along_depth:
    % if stage:
      const uint4 words = ${staging.piece(start)};
      % for lane, factor in enumerate(stage.values_of("words")):
      factors[${lane}] = ${factor};
      % endfor
    % else:
      ${read_factors(start)}
    % endif
      EACH(term, MATRICES) EACH(line, LINES) EACH(lane, ${piece}) {
        ${multiply_add(dtype, f"{run_sums}[term][which][line][lane % {ways}]", "weights[term][line][lane]", "factors[lane]")}
      }
  % else:
      ${read_vector("factors", "first")}
      EACH(term, MATRICES) EACH(lane, ${piece}) {
        ${multiply_add(dtype, "sums[term][which][lane][0]", "weights[term][0][lane]", "factors[0]")}
      }
  % endif
    }
  }
% endfor
% if scale is not None:
  EACH(term, MATRICES) EACH(line, LINES) {
    ${choose_matrix()}
    ${dtype.c_type} scale[1];
    ${matrix.reader.compute("scale", dtype, "[term][line]", range(1), scale)}
    EACH(which, VECTORS) EACH(way, ${ways}) {
      ${multiply_add(dtype, "sums[term][which][line][way]", "unscaled[term][which][line][way]", "scale[0]")}
    }
  }
% endif
}
</%staging:each_part>

EACH(term, MATRICES) EACH(which, VECTORS) EACH(result, ${own}) {
  ${dtype.c_type} sum = ${"clgen_diagonal(dots[term][which][result / 2], result % 2)" if pairs else " + ".join(vectors.lanes("sums[term][which][result]", ways))};
% for bit in range(near.bit_length() - 1):
  sum += clgen_swap_${dtype.c_type}(sum, ${lane_step << bit});
% endfor
  if (depth_lane % ${near} == 0) exchange[term][(which * ${outer_lanes} + outer_lane) * ${own} + result][depth_lane / ${near}] = sum;
}
<% arrays = {name: f"exchange[{term}]" for term, name in enumerate(["sum", "gate_sum"] if gate else ["sum"])} %>\
<%lanes:finish count="${count * own * outer_lanes}" arrays="${arrays}" parts="${parts}">
  const index_t ${side} = first_${side} + result % ${outer_lanes * own};
  const index_t ${"column" if side == "row" else "row"} = result / ${outer_lanes * own};
  if (${side} >= ${side}_count) continue;
</%lanes:finish>

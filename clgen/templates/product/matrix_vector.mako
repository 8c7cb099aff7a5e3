## Each work-item reads runs of the matrix, along whichever index is contiguous, and multiplies them by all `count`
## vectors. `depth_lanes` work-items share a result, and their sums meet in local memory.
<%namespace name="positions" file="tile_positions.mako"/>
<%
  width, along_depth = access.width, access.along_depth
  outer_lanes = group_size // depth_lanes
  outer_width, depth_width = (1, width) if along_depth else (width, 1)
  kept = count * outer_width
  lane_step = 1 if along_depth else outer_lanes
  near = min(max(sub_group // lane_step, 1), depth_lanes)  # those of a result that lie in one sub-group
  parts = depth_lanes // near
%>
__local ${dtype.c_type} exchange[${kept * outer_lanes}][${parts}];
const int item = get_local_id(0);
const int outer_lane = item ${f"/ {depth_lanes}" if along_depth else f"% {outer_lanes}"};
const int depth_lane = item ${f"% {depth_lanes}" if along_depth else f"/ {outer_lanes}"};
${positions.locate_tile()}
/* Past the edge the last elements are read again. They only reach results that are never stored. */
const index_t outer = min((index_t)(first_${side} + outer_lane * ${outer_width}), (index_t)(${side}_count - ${outer_width}));
${outer[matrix].locate("outer")}
const index_t matrix_at = ${matrix}_start + ${tiles.offset(matrix)} + ${outer[matrix].offset(matrix)};
index_t vector_at[${count}];
${dtype.c_type} sums[${count}][${width}];
#pragma unroll
for (index_t which = 0; which < ${count}; which++) {
  ${outer[vector].locate("which")}
  vector_at[which] = ${vector}_start + ${tiles.offset(vector)} + ${outer[vector].offset(vector)};
% for lane in range(width):
  sums[which][${lane}] = ${dtype.zero};
% endfor
}

#pragma unroll ${in_flight}
for (index_t first = depth_begin + depth_lane * ${depth_width}; first < depth_end; first += ${depth_lanes * depth_width}) {
  ${deep[matrix].locate("first")}
  ${stored.c_type} loaded[${width}];
  ${vectors.load(stored, f"{matrix} + (matrix_at + {deep[matrix].offset(matrix)})", vectors.lanes("loaded", width))}
  #pragma unroll
  for (int lane = 0; lane < ${width}; lane++) {
    ${deep[vector].locate("first + lane" if along_depth else "first")}
    #pragma unroll
    for (int which = 0; which < ${count}; which++) {
      ${stored.c_type} factor;
      ${vectors.load(stored, f"{vector} + (vector_at[which] + {deep[vector].offset(vector)})", ["factor"])}
      ${multiply_add(dtype, "sums[which][lane]", dtype.cast("loaded[lane]", stored), dtype.cast("factor", stored))}
    }
  }
}

% for which in range(count):
<% lanes = vectors.lanes(f"sums[{which}]", width) %>\
  % for lane, total in enumerate([" + ".join(lanes)] if along_depth else lanes):
{
  ${dtype.c_type} sum = ${total};
    % for bit in range(near.bit_length() - 1):
  sum += clgen_swap_${dtype.c_type}(sum, ${lane_step << bit});
    % endfor
  if (depth_lane % ${near} == 0) exchange[(${which * outer_lanes} + outer_lane) * ${outer_width} + ${lane}][depth_lane / ${near}] = sum;
}
  % endfor
% endfor
barrier(CLK_LOCAL_MEM_FENCE);
for (int result = item; result < ${kept * outer_lanes}; result += ${group_size}) {
  const index_t ${side} = first_${side} + result % ${outer_lanes * outer_width};
  const index_t ${"column" if side == "row" else "row"} = result / ${outer_lanes * outer_width};
  if (${side} >= ${side}_count) continue;
  ${dtype.c_type} sum = ${dtype.zero};
  /* Neighbours start at different lanes, and so in different banks. */
  for (int lane = 0; lane < ${parts}; lane++) sum += exchange[result][(lane + item) % ${parts}];
  ${rows.locate("row")}
  ${columns.locate("column")}
  ${results.write(["sum"], tiles, rows, columns)}
}

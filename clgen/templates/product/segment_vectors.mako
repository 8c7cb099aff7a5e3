## Up to `most` rows of one segment, times some columns of its matrix, which is read once, straight into registers.
## Only the device knows how many rows there are. So there is a loop for each power of two, and one row costs no more
## than one.
<%namespace name="lanes" file="lanes.mako"/>
<%namespace name="positions" file="tile_positions.mako"/>
<%
  width, along_depth = access.width, access.along_depth
  outer_lanes = group_size // depth_lanes
  outer_width, depth_width = (1, width) if along_depth else (width, 1)
  extent = outer_lanes * outer_width
%>
__local ${dtype.c_type} exchange[${most * extent}][${depth_lanes}];
${lanes.split(along_depth)}
${positions.locate_tile()}
const int height = min((index_t)(row_count - first_row), (index_t)${most});
/* Past the edge the last elements are read again. They only reach results that are never stored. */
const index_t outer = min((index_t)(first_column + outer_lane * ${outer_width}), (index_t)(column_count - ${outer_width}));
__global const ${stored.storage_type} *const matrix = right + outer * ${steps["column"]};

% for count in (1 << power for power in range(most.bit_length())):
if (height > ${count // 2} && height <= ${count}) {
  ${dtype.c_type} sums[${count}][${sum_width}] = {{${dtype.zero}}};
  #pragma unroll ${max(in_flight // count, 1)}
  for (index_t first = depth_begin + depth_lane * ${depth_width}; first < depth_end; first += ${depth_lanes * depth_width}) {
    ${dtype.c_type} loaded[${width}], factors[${depth_width}];
    ${vectors.load(stored, f"matrix + first * {steps['depth']}", vectors.lanes("loaded", width))}
    #pragma unroll
    for (int which = 0; which < ${count}; which++) {
      const index_t row_at = (first_row + min(which, height - 1)) * ${steps["row"]} + first * ${steps["row_depth"]};
      ${row_view.read("row_at", vectors.lanes("factors", depth_width))}
      #pragma unroll
      for (int lane = 0; lane < ${width}; lane++) {
        ${multiply_add(dtype, f"sums[which][lane % {sum_width}]", "loaded[lane]", f"factors[lane % {depth_width}]")}
      }
    }
  }
  #pragma unroll
  for (int which = 0; which < ${count}; which++) {
<% parts = vectors.lanes("sums[which]", sum_width) %>\
  % for lane, total in enumerate([" + ".join(parts)] if along_depth else parts):
    exchange[which * ${extent} + outer_lane * ${outer_width} + ${lane}][depth_lane] = ${total};
  % endfor
  }
}
% endfor
<%lanes:finish count="height * ${str(extent)}" arrays="${dict(sum='exchange')}" parts="${depth_lanes}">
  const index_t row = first_row + result / ${extent}, column = first_column + result % ${extent};
  if (column >= column_count) continue;
</%lanes:finish>

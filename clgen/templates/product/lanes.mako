## For products of a few vectors: `depth_lanes` work-items share a result, and their sums meet in local memory.

## Neighbours follow the direction in which the matrix is read.
<%def name="split(along_depth)">
const int item = get_local_id(0);
const int outer_lane = item ${f"/ {depth_lanes}" if along_depth else f"% {group_size // depth_lanes}"};
const int depth_lane = item ${f"% {depth_lanes}" if along_depth else f"/ {group_size // depth_lanes}"};
</%def>

## Adds up and writes `count` results. `arrays` has, by the name of each sum, the local array of its `parts`.
## The caller's body declares the `row` and the `column` of `result`.
<%def name="finish(count, arrays, parts)">
barrier(CLK_LOCAL_MEM_FENCE);
for (int result = item; result < ${count}; result += ${group_size}) {
  ${caller.body()}
  /* Neighbours start at different lanes, and so in different banks. */
% for name, array in arrays.items():
  ${dtype.c_type} ${name} = ${dtype.zero};
  for (int lane = 0; lane < ${parts}; lane++) ${name} += ${array}[result][(lane + item) % ${parts}];
% endfor
  ${rows.locate("row")}
  ${columns.locate("column")}
  ${results.write(["sum"], tiles, rows, columns)}
}
</%def>

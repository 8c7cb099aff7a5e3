## A small lower triangle, kept row after row in local memory. A group lies over it `lanes` wide.

<%def name="declare()">
#define LOWER(row, column) lower[(row) * ((row) + 1) / 2 + (column)]
__local ${dtype.c_type} lower[${longest_side * (longest_side + 1) // 2}];
</%def>

## Runs the caller's body for each `row` and `column` of the square `name`, with neighbours on neighbouring elements.
<%def name="each_element(name)">
<% lanes = min(group_size, 16) %>
for (int slow = item / ${lanes}; slow < rows; slow += ${group_size // lanes}) {
  #pragma unroll 4
  for (int fast = item % ${lanes}; fast < rows; fast += ${lanes}) {
    const bool is_column_major = ${name}_row_step < ${name}_column_step;
    const int row = is_column_major ? fast : slow, column = is_column_major ? slow : fast;
    ${capture(caller.body).strip()}
  }
}
</%def>

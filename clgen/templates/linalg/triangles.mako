## A small lower triangle, kept row after row in local memory.
<%namespace name="loops" file="/loops.mako"/>
<%namespace file="shared.mako" import="at"/>

## Declares it, and fills it from the matrix `name`, whose rows and columns the macro `index` may renumber.
## Neighbours read neighbouring elements, and the loads of a run go before its stores, so that they wait together.
<%def name="load(name, index='')">
<% lanes, each = min(group_size, 8), capture(loops.each, "next", 8) %>
#define LOWER(row, column) lower[(row) * ((row) + 1) / 2 + (column)]
__local ${dtype.c_type} lower[${longest_side * (longest_side + 1) // 2}];
const bool is_column_major = ${name}_row_step < ${name}_column_step;
for (int line = item / ${lanes}; line < rows; line += ${group_size // lanes}) {
  const int end = is_column_major ? rows : line + 1;
  for (int start = (is_column_major ? line : 0) + item % ${lanes}; start < end; start += ${8 * lanes}) {
    ${dtype.c_type} values[8];
    ${each} {
      const int along = min(start + next * ${lanes}, end - 1);
      values[next] = ${at(name, f"{index}(max(along, line))", f"{index}(min(along, line))")};
    }
    ${each} {
      const int along = start + next * ${lanes};
      if (along < end) LOWER(max(along, line), min(along, line)) = values[next];
    }
  }
}
</%def>

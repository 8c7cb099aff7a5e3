## A group factorises one matrix, in strips of 8 columns. In a strip, a work-item has its own rows and their diagonal.
## Then the whole group takes the strip out of the later columns, which keeps each step's sum short.
<%namespace name="loops" file="/loops.mako"/>
<%namespace name="triangles" file="triangles.mako"/>
<%namespace file="shared.mako" import="at, enter, shared_loop"/>
<% T, R = dtype.c_type, dtype.real.c_type %>
## Runs the caller's body for each `row` and `column` from `start` on, up to the column `end`.
<%def name="each_element(start, end)">
for (int row = ${start} + item / ${min(group_size, 16)}; row < rows; row += ${max(group_size // 16, 1)}) {
  for (int column = ${start} + item % ${min(group_size, 16)}; column < ${end}; column += ${min(group_size, 16)}) {
    ${capture(caller.body).strip()}
  }
}
</%def>
## Takes the first `count` columns of the strip out of `value`, the element at `row` and `column`.
<%def name="subtract_strip(column, count)">
${loops.each("next", 8)} {
  const ${dtype.c_type} left = LOWER(row, strip + min(next, ${count})), above = LOWER(${column}, strip + min(next, ${count}));
  value = next < ${count} ? value - ${times("left", conjugate("above"))} : value;
}
</%def>
const int item = get_local_id(0);
${enter("(index_t)get_group_id(0)")}
${triangles.load("matrix")}
barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);

int failure = 0;
for (int strip = 0; strip < rows; strip += 8) {
  for (int step = strip; step < min(strip + 8, (int)rows); step++) {
    const ${R} square = ${dtype.real.cast("LOWER(step, step)", dtype)};
    failure = failure == 0 && !(square > 0) ? first + step + 1 : failure;
    /* After a failure the rest means nothing, but stays finite for callers that mask it out. */
    const ${R} root = failure ? square : sqrt(square);
    if (item == ${group_size - 1}) ${at("matrix", "step", "step")} = ${dtype.cast("root", dtype.real)};
    ${shared_loop("row", "step + 1", "rows")} {
      const ${T} diagonal = LOWER(row, row);
      ${T} value = LOWER(row, step);
      ${subtract_strip("step", "step - strip")}
      value = failure ? ${dtype.zero} : value / root;
      LOWER(row, step) = value;
      LOWER(row, row) = diagonal - ${times("value", conjugate("value"))};
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  <%self:each_element start="strip + 8" end="row">
    ${T} value = LOWER(row, column);
    ${subtract_strip("column", 8)}
    LOWER(row, column) = value;
  </%self:each_element>
  barrier(CLK_LOCAL_MEM_FENCE);
}

<%self:each_element start="0" end="rows">
  if (row != column) ${at("matrix", "row", "column")} = column < row ? LOWER(row, column) : ${dtype.zero};
</%self:each_element>
if (item == 0 && (first == 0 || *info == 0)) *info = failure;

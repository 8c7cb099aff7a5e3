## A group factorises one matrix, column by column. Each work-item has its own rows, and keeps their diagonal up to date.
<%namespace name="triangles" file="triangles.mako"/>
<%namespace file="shared.mako" import="at, enter, shared_loop"/>
<% T, R = dtype.c_type, dtype.real.c_type %>
${triangles.declare()}
const int item = get_local_id(0);
${enter("(index_t)get_group_id(0)")}
<%triangles:each_element name="matrix">
  if (column <= row) LOWER(row, column) = ${at("matrix", "row", "column")};
</%triangles:each_element>
barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);

int failure = 0;
for (int step = 0; step < rows; step++) {
  const ${R} square = ${dtype.real.cast("LOWER(step, step)", dtype)};
  failure = failure == 0 && !(square > 0) ? first + step + 1 : failure;
  /* After a failure the rest means nothing, but stays finite for callers that mask it out. */
  const ${R} root = failure ? square : sqrt(square);
  if (item == 0) ${at("matrix", "step", "step")} = ${dtype.cast("root", dtype.real)};
  ${shared_loop("row", "step + 1", "rows")} {
    ${T} value = LOWER(row, step);
    #pragma unroll 8
    for (int column = 0; column < step; column++) {
      const ${T} above = LOWER(step, column);
      value -= ${times("LOWER(row, column)", conjugate("above"))};
    }
    value = failure ? ${dtype.zero} : value / root;
    LOWER(row, step) = value;
    LOWER(row, row) -= ${times("value", conjugate("value"))};
  }
  barrier(CLK_LOCAL_MEM_FENCE);
}

<%triangles:each_element name="matrix">
  if (row != column) ${at("matrix", "row", "column")} = column < row ? LOWER(row, column) : ${dtype.zero};
</%triangles:each_element>
if (item == 0 && (first == 0 || *info == 0)) *info = failure;

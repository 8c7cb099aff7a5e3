## A group factorises one matrix, column by column. Each work-item has its own rows.
<%namespace file="shared.mako" import="at, enter, shared_loop"/>
<% T, R = dtype.c_type, dtype.real.c_type %>
const int item = get_local_id(0);
${enter("(index_t)get_group_id(0)")}
int failure = 0;

for (index_t step = 0; step < rows; step++) {
  ${shared_loop("row", "step", "rows")} {
    ${T} value = ${at("matrix", "row", "step")};
    for (index_t column = 0; column < step; column++) {
      const ${T} above = ${at("matrix", "step", "column")};
      value -= ${times(at("matrix", "row", "column"), conjugate("above"))};
    }
    ${at("matrix", "row", "step")} = value;
  }
  barrier(CLK_GLOBAL_MEM_FENCE);
  const ${R} square = ${dtype.real.cast(at("matrix", "step", "step"), dtype)};
  barrier(CLK_GLOBAL_MEM_FENCE);
  failure = failure == 0 && !(square > 0) ? first + step + 1 : failure;
  /* After a failure the rest means nothing, but stays finite for callers that mask it out. */
  const ${R} root = failure ? square : sqrt(square);
  ${shared_loop("row", "0", "rows")} {
    const ${T} value = row > step && !failure ? ${at("matrix", "row", "step")} / root : ${dtype.zero};
    ${at("matrix", "row", "step")} = row == step ? ${dtype.cast("root", dtype.real)} : value;
  }
  barrier(CLK_GLOBAL_MEM_FENCE);
}
if (item == 0 && (first == 0 || *info == 0)) *info = failure;

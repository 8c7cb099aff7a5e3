## A group factorises one tall matrix by Gaussian elimination. Each work-item has its own rows.
<%namespace name="loops" file="/loops.mako"/>
<%namespace file="shared.mako" import="magnitude, at, enter, shared_loop"/>
<% T, R, each = dtype.c_type, dtype.real.c_type, capture(loops.each, "next", at_once) %>
__local ${R} sizes[${group_size}];
__local index_t places[${group_size}];
const int item = get_local_id(0);
${enter("(index_t)get_group_id(0)")}
int failure = 0;

for (index_t step = 0; step < columns; step++) {
  /* The first of the largest candidates wins. If all are NaN, the diagonal stays. */
  ${R} largest = -1;
  index_t place = step;
  const index_t candidates_end = exchanges ? rows : step + 1;
  ${shared_loop("row", "step", "candidates_end")} {
    const ${T} candidate = ${at("matrix", "row", "step")};
    const ${R} size = ${magnitude("candidate")};
    place = size > largest ? row : place;
    largest = size > largest ? size : largest;
  }
  sizes[item] = largest;
  places[item] = place;
  <%loops:tree item="item" fence="CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE">
    const int other = item + distance;
    if (sizes[other] > sizes[item] || (sizes[other] == sizes[item] && places[other] < places[item])) {
      sizes[item] = sizes[other];
      places[item] = places[other];
    }
  </%loops:tree>
  const index_t chosen = places[0];
  const bool is_zero = sizes[0] == 0;
  failure = failure == 0 && is_zero ? first + step + 1 : failure;
  if (item == 0) pivots[step * pivots_row_step] = first + chosen + 1;

  ${shared_loop("column", "0", "columns")} {
    const ${T} raised = ${at("matrix", "chosen", "column")};
    ${at("matrix", "chosen", "column")} = ${at("matrix", "step", "column")};
    ${at("matrix", "step", "column")} = raised;
  }
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);

  const ${T} pivot = is_zero ? ${dtype.one} : ${at("matrix", "step", "step")};
  /* The loads of several columns go before their stores, which a compiler must assume to overlap them. */
  for (index_t column = step + 1; column < max(columns, step + 2); column += ${at_once}) {
    ${T} above[${at_once}], values[${at_once}];
    ${each} above[next] = column + next < columns ? ${at("matrix", "step", "column + next")} : ${dtype.zero};
    ${shared_loop("row", "step + 1", "rows")} {
      ${T} multiplier = ${at("matrix", "row", "step")};
      ${each} values[next] = column + next < columns ? ${at("matrix", "row", "column + next")} : ${dtype.zero};
      if (column == step + 1) ${at("matrix", "row", "step")} = multiplier = ${over("multiplier", "pivot")};
      ${each} {
        if (column + next < columns) ${at("matrix", "row", "column + next")} = values[next] - ${times("multiplier", "above[next]")};
      }
    }
  }
  barrier(CLK_GLOBAL_MEM_FENCE);
}
if (item == 0 && (first == 0 || *info == 0)) *info = failure;

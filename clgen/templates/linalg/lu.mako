## A group factorises one tall matrix by Gaussian elimination. Each work-item has its own rows.
<%namespace name="loops" file="/loops.mako"/>
<%namespace file="shared.mako" import="magnitude, at, enter, shared_loop"/>
<% T, R, each = dtype.c_type, dtype.real.c_type, capture(loops.each, "next", at_once) %>
## Offers the element of `row` as the pivot. The first of the largest wins.
<%def name="offer(value)">
const ${dtype.real.c_type} size = ${magnitude(value)};
place = size > largest ? row : place;
largest = size > largest ? size : largest;
</%def>
__local ${R} sizes[${group_size}];
__local index_t places[${group_size}];
__local ${T} pivot_row[${longest_side}];
const int item = get_local_id(0);
${enter("(index_t)get_group_id(0)")}
int failure = 0;
${R} largest = -1;
index_t place = 0;
if (columns > 0) ${shared_loop("row", "0", "rows")} {
  const ${T} candidate = ${at("matrix", "row", "0")};
  ${offer("candidate")}
}

for (index_t step = 0; step < columns; step++) {
  /* Without exchanges, and if all candidates are NaN, the diagonal stays. */
  sizes[item] = exchanges ? largest : -1;
  places[item] = exchanges && largest >= 0 ? place : step;
  <%loops:tree item="item" fence="CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE">
    const ${R} own = sizes[item], other = sizes[item + distance];
    const index_t own_place = places[item], other_place = places[item + distance];
    const bool loses = other > own | (other == own & other_place < own_place);
    sizes[item] = loses ? other : own;
    places[item] = loses ? other_place : own_place;
  </%loops:tree>
  const index_t chosen = places[0];
  if (item == 0) pivots[step * pivots_row_step] = first + chosen + 1;

  ${shared_loop("column", "0", "columns")} {
    const ${T} raised = ${at("matrix", "chosen", "column")};
    ${at("matrix", "chosen", "column")} = ${at("matrix", "step", "column")};
    ${at("matrix", "step", "column")} = pivot_row[column] = raised;
  }
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);

  const ${T} diagonal = pivot_row[step];
  const bool is_zero = ${magnitude("diagonal")} == 0;
  const ${T} pivot = is_zero ? ${dtype.one} : diagonal;
  failure = failure == 0 && is_zero ? first + step + 1 : failure;
  largest = -1;
  /* The loads of several columns go before their stores, which a compiler must assume to overlap them. */
  for (index_t column = step + 1; column < max(columns, step + 2); column += ${at_once}) {
    ${T} above[${at_once}], values[${at_once}];
    ${each} above[next] = pivot_row[min(column + next, columns - 1)];
    ${shared_loop("row", "step + 1", "rows")} {
      ${T} multiplier = ${at("matrix", "row", "step")};
      ${each} values[next] = column + next < columns ? ${at("matrix", "row", "column + next")} : ${dtype.zero};
      if (column == step + 1) ${at("matrix", "row", "step")} = multiplier = ${over("multiplier", "pivot")};
      ${each} {
        values[next] -= ${times("multiplier", "above[next]")};
        if (column + next < columns) ${at("matrix", "row", "column + next")} = values[next];
      }
      if (column == step + 1) {
        ${offer("values[0]")}
      }
    }
  }
}
if (item == 0 && (first == 0 || *info == 0)) *info = failure;

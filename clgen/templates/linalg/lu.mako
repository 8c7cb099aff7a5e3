## A group factorises one tall matrix by Gaussian elimination. Each work-item has its own rows.
## A step updates only its strip of 8 columns. The later columns wait for the whole strip, and then are read once.
<%namespace name="loops" file="/loops.mako"/>
<%namespace file="shared.mako" import="magnitude, at, enter, shared_loop"/>
<% T, R, each = dtype.c_type, dtype.real.c_type, loops.each %>
## Offers the element of `row` as the pivot. The first of the largest wins.
<%def name="offer(value)">
const ${dtype.real.c_type} size = ${magnitude(value)};
place = size > largest ? row : place;
largest = size > largest ? size : largest;
</%def>
__local ${R} sizes[${group_size}];
__local index_t places[${group_size}];
__local ${T} pivot_rows[8][${longest_side}];
const int item = get_local_id(0);
${enter("(index_t)get_group_id(0)")}
int failure = 0;
${R} largest = -1;
index_t place = 0;
if (columns > 0) ${shared_loop("row", "0", "rows")} {
  const ${T} candidate = ${at("matrix", "row", "0")};
  ${offer("candidate")}
}

for (index_t strip = 0; strip < columns; strip += 8) {
  const index_t strip_end = min(strip + 8, columns);
  for (index_t step = strip; step < strip_end; step++) {
    /* Without exchanges, and if all candidates are NaN, the diagonal stays. */
    sizes[item] = exchanges ? largest : -1;
    places[item] = exchanges && largest >= 0 ? place : step;
    <%loops:tree item="item" fence="CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE">
      const ${R} own = sizes[item], other = sizes[item + distance];
      const index_t own_place = places[item], other_place = places[item + distance];
      const bool loses = (other > own) | ((other == own) & (other_place < own_place));
      sizes[item] = loses ? other : own;
      places[item] = loses ? other_place : own_place;
    </%loops:tree>
    const index_t chosen = places[0];
    if (item == 0) pivots[step * pivots_row_step] = first + chosen + 1;

    ${shared_loop("column", "0", "columns")} {
      const ${T} raised = ${at("matrix", "chosen", "column")};
      ${at("matrix", "chosen", "column")} = ${at("matrix", "step", "column")};
      ${at("matrix", "step", "column")} = pivot_rows[step % 8][column] = raised;
    }
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);

    const ${T} diagonal = pivot_rows[step % 8][step];
    const bool is_zero = ${magnitude("diagonal")} == 0;
    const ${T} pivot = is_zero ? ${dtype.one} : diagonal;
    failure = failure == 0 && is_zero ? first + step + 1 : failure;
    largest = -1;
    /* Loads go before stores, which a compiler must assume to overlap them. */
    ${shared_loop("row", "step + 1", "rows")} {
      ${T} values[8];
      ${each("next", 8)} values[next] = step + next < strip_end ? ${at("matrix", "row", "step + next")} : ${dtype.zero};
      ${at("matrix", "row", "step")} = values[0] = ${over("values[0]", "pivot")};
      #pragma unroll
      for (int next = 1; next < 8; next++) {
        if (step + next >= strip_end) break;
        ${at("matrix", "row", "step + next")} = values[next] -= ${times("values[0]", "pivot_rows[step % 8][step + next]")};
      }
      ${offer("values[1]")}
    }
  }

  ${shared_loop("column", "strip_end", "columns")} {
    ${each("done", 8)} {
      ${T} value = pivot_rows[done][column];
      ${each("known", "done")} value -= ${times("pivot_rows[done][strip + known]", "pivot_rows[known][column]")};
      ${at("matrix", "strip + done", "column")} = pivot_rows[done][column] = value;
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  largest = -1;
  const index_t later_rows = strip_end < columns ? rows : 0;
  ${shared_loop("row", "strip_end", "later_rows")} {
    ${T} multipliers[8], values[${at_once}];
    ${each("known", 8)} multipliers[known] = ${at("matrix", "row", "strip + known")};
    /* Past the last column, that one is computed again. */
    for (index_t start = strip_end; start < columns; start += ${at_once}) {
      ${each("next", at_once)} {
        const index_t column = min(start + next, columns - 1);
        values[next] = ${at("matrix", "row", "column")};
        ${each("known", 8)} values[next] -= ${times("multipliers[known]", "pivot_rows[known][column]")};
      }
      ${each("next", at_once)} ${at("matrix", "row", "min(start + next, columns - 1)")} = values[next];
      if (start == strip_end) {
        ${offer("values[0]")}
      }
    }
  }
}
if (item == 0 && (first == 0 || *info == 0)) *info = failure;

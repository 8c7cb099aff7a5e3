## A group reduces one tall matrix to a triangle, with a Householder reflection for each column.
<%namespace file="shared.mako" import="magnitude, at, enter, shared_loop"/>
<%namespace file="reflections.mako" import="declare, combine, reflect"/>
<% T, R = dtype.c_type, dtype.real.c_type %>
${declare()}
const int item = get_local_id(0);
${enter("(index_t)get_group_id(0)")}

for (index_t step = 0; step < columns; step++) {
  const ${T} head = ${at("matrix", "step", "step")};
  /* Squares are taken in units of the largest element, so that they neither overflow nor vanish. */
  ${T} largest = ${dtype.zero};
  ${shared_loop("row", "step + 1", "rows")} largest = fmax(largest, fabs(${at("matrix", "row", "step")}));
  ${combine("largest", takes_maximum=True)}
  const ${R} unit = ${magnitude("largest")} > 0 ? ${magnitude("largest")} : 1;
  ${T} squares = ${dtype.zero};
  ${shared_loop("row", "step + 1", "rows")} {
    const ${T} scaled = ${at("matrix", "row", "step")} / unit;
    squares += scaled * scaled;
  }
  ${combine("squares")}
  const ${R} tail = unit * sqrt(${magnitude("squares")}), real = ${dtype.real.cast("head", dtype)};
  const ${R} rest = ${"hypot(tail, head.y)" if dtype.kind == "complex" else "tail"};
  const ${R} length = rest == 0 ? real : -copysign(hypot(real, rest), real);
  const ${T} diagonal = ${dtype.cast("length", dtype.real)};
  const ${T} weight = rest == 0 ? ${dtype.zero} : (diagonal - head) / length;
  const ${T} divisor = rest == 0 ? ${dtype.one} : head - diagonal;
  barrier(CLK_GLOBAL_MEM_FENCE);

  ${shared_loop("row", "step", "rows")} {
    ${at("matrix", "row", "step")} = row == step ? diagonal : ${over(at("matrix", "row", "step"), "divisor")};
  }
  if (item == 0) scales[step * scales_row_step] = weight;
  barrier(CLK_GLOBAL_MEM_FENCE);

  const ${T} scale = ${conjugate("weight")};
  for (index_t column = step + 1; column < columns; column += ${at_once}) {
    ${reflect("matrix")}
  }
}

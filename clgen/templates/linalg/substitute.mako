## A group solves for a few columns. One band solves a strip of 8 rows, and then all take it out of the later rows.
<%namespace name="loops" file="/loops.mako"/>
<%namespace name="triangles" file="triangles.mako"/>
<%namespace file="shared.mako" import="at, enter_columns"/>
<%
  T = dtype.c_type
  lanes = min(group_size, line_width)
  own, bands = line_width // lanes, group_size // lanes
%>
## Fills `values` with the unknowns of `row`, less the strip's first `count` rows.
<%def name="subtract_strip(count)">
<% each = capture(loops.each, "at", line_width // min(group_size, line_width)) %>
${each} values[at] = unknowns[row][lane][at];
${loops.each("known", count)} {
  const ${dtype.c_type} weight = LOWER(row, strip + known);
  ${each} values[at] -= ${times("weight", "unknowns[strip + known][lane][at]")};
}
</%def>
__local ${T} unknowns[${longest_side}][${lanes}][${own}];
const int item = get_local_id(0), band = item / ${lanes}, lane = item % ${lanes};
${enter_columns("get_group_id(0)", "first_column")}
const index_t own_column = first_column + lane * ${own};
/* An upper triangle is a lower one, counted from the other end. */
#define TURNED(index) ((1 - 2 * upper) * (index))
triangle += upper * (rows - 1) * (triangle_row_step + triangle_column_step);
matrix += upper * (rows - 1) * matrix_row_step;

${triangles.load("triangle", "TURNED")}
#pragma unroll 4
for (int row = band; row < rows; row += ${bands}) {
  ${loops.each("at", own)} unknowns[row][lane][at] = ${at("matrix", "TURNED(row)", "min(own_column + at, columns - 1)")};
}
barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);

for (int strip = 0; strip < rows; strip += 8) {
  ${T} values[${own}];
  ${loops.each("done", 8)} {
    const int row = strip + done;
    if (band == 0 && row < rows) {
      ${subtract_strip("done")}
      const ${T} diagonal = LOWER(row, row);
      ${loops.each("at", own)} unknowns[row][lane][at] = unit_diagonal ? values[at] : ${over("values[at]", "diagonal")};
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int row = strip + 8 + band; row < rows; row += ${bands}) {
    ${subtract_strip(8)}
    ${loops.each("at", own)} unknowns[row][lane][at] = values[at];
  }
  barrier(CLK_LOCAL_MEM_FENCE);
}

for (int row = band; row < rows; row += ${bands}) {
  ${loops.each("at", own)} {
    if (own_column + at < columns) ${at("matrix", "TURNED(row)", "own_column + at")} = unknowns[row][lane][at];
  }
}

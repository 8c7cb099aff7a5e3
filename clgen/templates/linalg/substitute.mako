## A group solves for a few columns. Each step takes one solved row out of all later ones, which solves the next.
<%namespace name="loops" file="/loops.mako"/>
<%namespace name="triangles" file="triangles.mako"/>
<%namespace file="shared.mako" import="at, enter_columns"/>
<%
  T = dtype.c_type
  lanes = min(group_size, line_width)
  own, bands = line_width // lanes, group_size // lanes
%>
/* An upper triangle is a lower one, counted from the other end. */
#define TURNED(index) (upper ? rows - 1 - (index) : (index))
__local ${T} unknowns[${longest_side}][${lanes}][${own}];
const int item = get_local_id(0), band = item / ${lanes}, lane = item % ${lanes};
${enter_columns("get_group_id(0)", "first_column")}
const index_t own_column = first_column + lane * ${own};

${triangles.load("triangle", "TURNED")}
#pragma unroll 4
for (int row = band; row < rows; row += ${bands}) {
  ${loops.each("at", own)} unknowns[row][lane][at] = ${at("matrix", "TURNED(row)", "min(own_column + at, columns - 1)")};
}
barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);

for (int step = 0; step < rows; step++) {
  if (step > 0) {
    ${T} known[${own}];
    ${loops.each("at", own)} known[at] = unknowns[step - 1][lane][at];
    for (int row = step + band; row < rows; row += ${bands}) {
      const ${T} weight = LOWER(row, step - 1);
      ${loops.each("at", own)} unknowns[row][lane][at] -= ${times("weight", "known[at]")};
    }
  }
  if (band == 0 && !unit_diagonal) {
    const ${T} diagonal = LOWER(step, step);
    ${loops.each("at", own)} unknowns[step][lane][at] = ${over("unknowns[step][lane][at]", "diagonal")};
  }
  barrier(CLK_LOCAL_MEM_FENCE);
}

for (int row = band; row < rows; row += ${bands}) {
  ${loops.each("at", own)} {
    if (own_column + at < columns) ${at("matrix", "TURNED(row)", "own_column + at")} = unknowns[row][lane][at];
  }
}

## Each work-item solves for one column, from the row that has a single unknown on.
<%namespace file="shared.mako" import="at, enter_column"/>
${enter_column("get_global_id(0)", may_be_spare=True)}

for (index_t done = 0; done < rows; done++) {
  const index_t row = upper ? rows - 1 - done : done, start = upper ? row + 1 : 0;
  ${dtype.c_type} value = ${at("matrix", "row", "column")};
  for (index_t known = start; known < start + done; known++) {
    value -= ${times(at("triangle", "row", "known"), at("matrix", "known", "column"))};
  }
  ${at("matrix", "row", "column")} = unit_diagonal ? value : ${over("value", at("triangle", "row", "row"))};
}

## A group takes one column through all the reflections.
<%namespace file="shared.mako" import="enter_columns"/>
<%namespace file="reflections.mako" import="declare, reflect"/>
<% T = dtype.c_type %>
${declare()}
const int item = get_local_id(0);
${enter_columns("get_group_id(0)", "column")}

for (index_t done = 0; done < steps; done++) {
  const index_t step = adjoint ? done : steps - 1 - done;
  const ${T} weight = scales[step * scales_row_step], scale = adjoint ? ${conjugate("weight")} : weight;
  ${reflect("vectors")}
}

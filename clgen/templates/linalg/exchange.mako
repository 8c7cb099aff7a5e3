## Each work-item makes all the exchanges in one column.
<%namespace file="shared.mako" import="at, enter_columns"/>
${enter_columns("get_global_id(0)", "column", may_be_spare=True)}

for (index_t done = 0; done < steps; done++) {
  const index_t row = backward ? steps - 1 - done : done;
  const long other = (long)pivots[row * pivots_row_step] - first - 1;
  if (other < 0 || other >= rows) {
    ${kernel.fault("lu_solve() or lu_unpack(): a pivot is not between 1 and the number of rows")}
    return;
  }
  const ${dtype.c_type} raised = ${at("matrix", "other", "column")};
  ${at("matrix", "other", "column")} = ${at("matrix", "row", "column")};
  ${at("matrix", "row", "column")} = raised;
}

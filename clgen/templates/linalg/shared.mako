<%namespace name="loops" file="/loops.mako"/>

## A cheap measure of size, the one by which LAPACK chooses pivots.
<%def name="magnitude(value)" filter="trim" buffered="True">
${f"(fabs({value}.x) + fabs({value}.y))" if dtype.kind == "complex" else f"fabs({value})"}
</%def>

<%def name="at(name, row, column)" buffered="True">${name}[(${row}) * ${name}_row_step + (${column}) * ${name}_column_step]</%def>

## Moves every pointer to the matrix at `position` in the batch.
<%def name="enter(position)">
${walk.locate(position)}
% for name in operand_names:
${name} += ${walk.offset(name)};
% endfor
</%def>

## Takes one `column` of one matrix. `line` counts the columns of the whole batch.
<%def name="enter_column(line, may_be_spare=False)">
const index_t line = ${line}, position = line / columns, column = line - position * columns;
% if may_be_spare:
if (line >= line_count) return;
% endif
${enter("position")}
</%def>

## Shares the indices from `start` to `end` among a group's work-items.
<%def name="shared_loop(name, start, end)">for (index_t ${name} = ${start} + item; ${name} < ${end}; ${name} += ${group_size})</%def>

## Gives every work-item the group's total of `value`, or its maximum. Needs `__local partial[group_size]`.
<%def name="combine(value, takes_maximum=False)">
partial[item] = ${value};
<%loops:tree item="item">
  partial[item] = ${"fmax(partial[item], partial[item + distance])" if takes_maximum else "partial[item] + partial[item + distance]"};
</%loops:tree>
${value} = partial[0];
barrier(CLK_LOCAL_MEM_FENCE);
</%def>

## Multiplies a column of `target` by I - scale v v^H. The vector v starts with a 1 in row `step`, and goes on in
## column `step` of `vectors`.
<%def name="reflect(vectors, target, column)">
${dtype.c_type} overlap = item == 0 ? ${at(target, "step", column)} : ${dtype.zero};
${shared_loop("row", "step + 1", "rows")} {
  const ${dtype.c_type} part = ${at(vectors, "row", "step")};
  overlap += ${times(conjugate("part"), at(target, "row", column))};
}
${combine("overlap")}
barrier(CLK_GLOBAL_MEM_FENCE);  /* each row is written by another work-item than the one that read it */
overlap = ${times("overlap", "scale")};
${shared_loop("row", "step", "rows")} {
  ${at(target, "row", column)} -= row == step ? overlap : ${times("overlap", at(vectors, "row", "step"))};
}
barrier(CLK_GLOBAL_MEM_FENCE);
</%def>

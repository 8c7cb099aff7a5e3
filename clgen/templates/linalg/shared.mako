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

## Takes `line_width` columns of one matrix, from the one called `name`. `line` counts such parts in the whole batch.
<%def name="enter_columns(line, name, may_be_spare=False)">
const index_t line = ${line}, position = line / matrix_lines, ${name} = (line - position * matrix_lines) * ${line_width};
% if may_be_spare:
if (line >= line_count) return;
% endif
${enter("position")}
</%def>

## Shares the indices from `start` to `end` among a group's work-items.
<%def name="shared_loop(name, start, end)">for (index_t ${name} = ${start} + item; ${name} < ${end}; ${name} += ${group_size})</%def>

## A team holds its whole row in registers, so memory is read once and written once.
<%namespace file="/loops.mako" import="each"/>
<%namespace name="steps" file="steps.mako"/>
<% statistic = stage.statistic %>
${steps.find_row()}
const index_t first = member;
const ${stage.dtype.c_type} count = row_length;
${steps.read_chunk(stage.gathered)}

% for totals in statistic.passes:
${steps.gather(totals)}
${steps.exchange([total.name for total in totals],
                 [total.joined(other) for total, other in zip(totals, stage.others(len(totals)))])}

% endfor
% for name in stage.state_names:
${stage.dtype.c_type} ${name}[${stage.rows}];
% endfor
${each("lane", stage.rows)} ${stage.assign([f"{name}[lane]" for name in stage.state_names], statistic.from_totals)}
${steps.write_row_results()}
% if stage.recipe.element_results:

<% fixed, values = stage.hoist(list(stage.recipe.element_results.values())) %>
${steps.fix(fixed)}
${steps.write_chunk(values, [name for name in stage.applied if name not in stage.gathered])}
% endif

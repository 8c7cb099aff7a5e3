## A team walks its part of a row in chunks: once for the statistic, and once more to write the elements.
## Where a row has several parts, each of the two walks is a launch, and states pass through scratch memory.
<%namespace file="/loops.mako" import="each"/>
<%namespace name="steps" file="steps.mako"/>
<% statistic, names, c_type = stage.statistic, stage.state_names, stage.dtype.c_type %>
${steps.find_row()}

% if statistic:
<% state, merged = [f"{name}[lane]" for name in names], statistic.merged(stage.others(len(names))) %>
  % for name, empty in zip(names, statistic.empty):
${c_type} ${name}[${stage.rows}];
${each("lane", stage.rows)} ${name}[lane] = ${stage.dtype.literal(empty)};
  % endfor
  % if stage.source and stage.source.parts == 1:
    % for index, name in enumerate(names):
${each("lane", stage.rows)} ${name}[lane] = source_states[${stage.state_at("0", index)}];
    % endfor
  % elif stage.source:
for (index_t source_part = member; source_part < source_parts; source_part += team) {
  ${each("lane", stage.rows)} {
    % for index in range(len(names)):
    const ${c_type} other${index} = source_states[${stage.state_at("source_part", index)}];
    % endfor
    ${stage.assign(state, merged)}
  }
}
${steps.exchange(names, merged)}
  % else:
for (index_t first = begin + member; first < end; first += team * ${stage.items}) {
  const ${c_type} count = min((end - first + team - 1) >> team_shift, (index_t)${stage.items}) * ${stage.width // stage.rows};
  ${steps.read_chunk(stage.gathered)}
    % for totals in statistic.passes:
  ${steps.gather(totals)}
    % endfor
  ${each("lane", stage.rows)} ${stage.assign(state, statistic.merged(statistic.from_totals))}
}
${steps.exchange(names, merged)}
  % endif
% endif

% if stage.target:
if (has_row && member == 0) {
  % for index, name in enumerate(names):
  ${each("lane", stage.rows)} target_states[${stage.state_at("part", index)}] = ${name}[lane];
  % endfor
}
% endif
${steps.write_row_results()}
% if stage.recipe.element_results:

<% fixed, values = stage.hoist(list(stage.recipe.element_results.values())) %>
${steps.fix(fixed)}
for (index_t first = begin + member; first < end; first += team * ${stage.items}) {
  ${steps.read_chunk(stage.applied)}
  ${steps.write_chunk(values, [])}
}
% endif

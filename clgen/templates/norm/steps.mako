## The steps that both norm kernels are made of.
##
## A team shares a row. A member's chunk is `items` vectors of `width` elements, which start at `first` and lie a
## team's width apart. Where rows are interleaved, each lane of a vector belongs to a row of its own.
<%namespace file="/loops.mako" import="each"/>

<%def name="find_row()">
<% schedule = stage.schedule %>
const int thread = get_local_id(0);
% if group_size == 1:
const int team_shift = 0;
% else:
<% kernel.size("team_shift", schedule.team.bit_length() - 1) %>
% endif
const int team = 1 << team_shift, teams = ${group_size} >> team_shift;
% if schedule.interleaved:
const int member = thread >> (${group_size.bit_length() - 1} - team_shift), member_step = teams;
const int own_team = thread & (teams - 1);
% else:
const int member = thread & (team - 1), member_step = 1;
const int own_team = thread >> team_shift;
% endif
% if stage.source:
/* Backwards, because what the last launch read last is still in the cache. */
const index_t group = get_num_groups(0) - 1 - get_group_id(0);
% else:
const index_t group = get_group_id(0);
% endif
const index_t part = ${kernel.divide("group", "row_groups", schedule.row_groups)};
const index_t wanted_row = (group - part * row_groups) * teams + own_team;
/* A team beyond the last row reaches every barrier, but counts no elements and writes nothing. */
const bool has_row = wanted_row < row_count;
const index_t row = has_row ? wanted_row : 0;
const index_t begin = part * share;
const index_t end = has_row ? begin + min(share, vector_count - begin) : 0;
${stage.across.locate("row")}
% for name in stage.views:
const index_t ${name}_start = ${stage.across.offset(name)};
% endfor
% for name in stage.steady:
${stage.views[name].dtype.c_type} ${name}_row[${stage.rows}];
${stage.views[name].read(f"{name}_start", vectors.lanes(f"{name}_row", stage.rows))}
% endfor
</%def>

<%def name="declare(names)">
% for name in names:
${stage.views[name].dtype.c_type} ${name}_lanes[${stage.items}][${stage.width}];
% endfor
</%def>

<%def name="read_vector(names)">
% for name in names:
const index_t ${name}_at = ${name}_start + ${stage.along.offset(name)};
${stage.views[name].read(f"{name}_at", vectors.lanes(f"{name}_lanes[item]", stage.width))}
% endfor
</%def>

## Items past the end read the row's last vector again: behind a branch, each load would wait for the one before.
<%def name="read_chunk(names)">
${declare(names)}
${each("item", stage.items)} {
  const index_t column = min(first + item * team, vector_count - 1);
  ${stage.along.locate("column")}
  ${read_vector(names)}
}
</%def>

## Computes the values that are the same along a row.
<%def name="fix(fixed)">
% if fixed:
  % for name, value in fixed.items():
${value.dtype.c_type} ${name}[${stage.rows}];
  % endfor
${each("lane", stage.rows)} ${stage.assign([f"{name}[lane]" for name in fixed], list(fixed.values()))}
% endif
</%def>

## One pass over the chunk. Lanes keep their own totals until the end, so that their additions overlap.
<%def name="gather(totals)">
<%
  fixed, terms = stage.hoist([total.term for total in totals])
  lanes = {total.name: f"{total.name}[lane]" for total in totals}
  others = stage.others(len(totals))
%>
% for total in totals:
${stage.dtype.c_type} ${total.name}[${stage.width}] = {${", ".join([stage.dtype.literal(total.neutral)] * stage.width)}};
% endfor
{
  ${fix(fixed)}
  ${each("item", stage.items)} {
    if (first + item * team < end) {
      ${each("lane", stage.width)} ${stage.assign(list(lanes.values()), [total.joined(term) for total, term in zip(totals, terms)], **lanes)}
    }
  }
% if stage.width > stage.rows:
  #pragma unroll
  for (int lane = 1; lane < ${stage.width}; lane++) {
  % for total in totals:
    ${stage.assign([f"{total.name}[0]"], [total.joined(others[0])], other0=lanes[total.name])}
  % endfor
  }
% endif
}
</%def>

## Merges the arrays `names` over the team, eight members at a step, and leaves the result with every member.
<%def name="exchange(names, merged)">
% if sub_group > 1:
${exchange_in_sub_groups(names, merged)}
% elif group_size > 1:
  % for name in names:
__local ${stage.dtype.c_type} ${name}_shared[${stage.rows}][${group_size}];
${each("lane", stage.rows)} ${name}_shared[lane][thread] = ${name}[lane];
  % endfor
barrier(CLK_LOCAL_MEM_FENCE);
  % for shift in range(0, group_size.bit_length() - 1, 3):
{
  const int before = team >> ${shift}, after = max(before >> 3, 1);
  if (before > 1 && member < after) {
    for (int distance = after; distance < before; distance += after) {
      ${each("lane", stage.rows)} {
    % for index, name in enumerate(names):
        const ${stage.dtype.c_type} other${index} = ${name}_shared[lane][thread + distance * member_step];
    % endfor
        ${stage.assign([f"{name}[lane]" for name in names], merged)}
      }
    }
    % for name in names:
    ${each("lane", stage.rows)} ${name}_shared[lane][thread] = ${name}[lane];
    % endfor
  }
}
barrier(CLK_LOCAL_MEM_FENCE);
  % endfor
  % for name in names:
${each("lane", stage.rows)} ${name}[lane] = ${name}_shared[lane][thread - member * member_step];
  % endfor
% endif
</%def>

## The members within a sub-group merge in registers. Each then takes the first one's result, so that all round alike.
<%def name="exchange_in_sub_groups(names, merged)">
<% c_type, targets = stage.dtype.c_type, [f"{name}[lane]" for name in names] %>
for (int bit = member_step; bit < min(team * member_step, ${sub_group}); bit *= 2) {
  ${each("lane", stage.rows)} {
  % for index, name in enumerate(names):
    const ${c_type} other${index} = clgen_swap_${c_type}(${name}[lane], bit);
  % endfor
    ${stage.assign(targets, merged)}
  }
}
% if not stage.schedule.interleaved and stage.schedule.team <= sub_group:
  % for name in names:
${each("lane", stage.rows)} ${name}[lane] = clgen_swap_${c_type}(${name}[lane], member);
  % endfor
% else:
  % for name in names:
__local ${c_type} ${name}_shared[${stage.rows}][${group_size}];
${each("lane", stage.rows)} ${name}_shared[lane][thread] = ${name}[lane];
  % endfor
barrier(CLK_LOCAL_MEM_FENCE);
${each("lane", stage.rows)} {
  const int leader = thread - member * member_step, step = max(member_step, ${sub_group});
  % for name in names:
  ${name}[lane] = ${name}_shared[lane][leader];
  % endfor
  for (int distance = step; distance < team * member_step; distance += step) {
  % for index, name in enumerate(names):
    const ${c_type} other${index} = ${name}_shared[lane][leader + distance];
  % endfor
    ${stage.assign(targets, merged)}
  }
}
% endif
</%def>

<%def name="write_row_results()">
<% results = stage.recipe.row_results %>
% if results:
if (has_row && member == 0 && part == 0) {
  ${each("lane", stage.rows)} {
  % for name in results:
    ${stage.views[name].dtype.c_type} ${name}_value;
  % endfor
    <% values = [value.cast(stage.views[name].dtype.compute) for name, value in results.items()] %>
    ${stage.assign([f"{name}_value" for name in results], values, **stage.in_memory(values))}
  % for name in results:
    ${stage.views[name].dtype.store(name, stage.views[name].lane_offset(f"{name}_start", "lane"), f"{name}_value")}
  % endfor
  }
}
% endif
</%def>

## `unread` are the operands that are not in registers yet.
<%def name="write_chunk(values, unread)">
<% names = list(stage.recipe.element_results) %>
${declare(unread)}
${each("item", stage.items)} {
  const index_t column = first + item * team;
  if (column < end) {
    ${stage.along.locate("column")}
    ${read_vector(unread)}
% for name, value in zip(names, values):
    <% view = stage.views[name] %>
    ${view.dtype.c_type} ${name}_values[${stage.width}];
    ${each("lane", stage.width)} ${stage.assign([f"{name}_values[lane]"], [value.cast(view.dtype.compute)])}
    const index_t ${name}_at = ${name}_start + ${stage.along.offset(name)};
    ${view.write(f"{name}_at", vectors.lanes(f"{name}_values", stage.width))}
% endfor
  }
}
</%def>

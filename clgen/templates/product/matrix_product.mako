## A work-group computes one tile of the product on matrix units, which read both factors from local memory and work
## while the group fills the next stage. At the end the sums pass through local memory, so that stores coalesce
## however a unit spreads them over registers. units/emulated.mako says what a unit must provide.
<%namespace name="positions" file="tile_positions.mako"/>
<%namespace name="loads" file="matrix_loads.mako"/>
<%namespace name="finishing" file="matrix_results.mako"/>
<%namespace name="unit" file="units/${context['unit_name']}.mako"/>
<%
  by_row, by_column = loaders
  tile = teams.tile
  ahead = teams.stages - 1 - teams.in_flight
  starts = {by_row.name: 0, by_column.name: teams.parts * by_row.tile_bytes}
  conversions = {"split": ["high_part", "low_part"], "tf32": ["tf32"]}.get(teams.arithmetic, [])
  copies = any(loader.is_copied for loader in loaders)
%>
<%def name="fill(stage, first)">
% for loader in loaders:
  % if loader.is_copied:
${loads.copy(loader, unit, f"{stage} * {teams.stage_bytes} + {starts[loader.name]}", first)}
  % else:
${loads.put(loader, f"{stage} * {teams.stage_bytes} + {starts[loader.name]}", conversions)}
${loads.fetch(loader, f"{first} + {tile.depth}")}
  % endif
% endfor
% if copies:
${unit.end_copies()}
% endif
</%def>
${unit.declare_local(teams.local_bytes)}
const uint item = get_local_id(0), team = item / 128;
const uint team_row = team / ${teams.teams_across} * 64, team_column = team % ${teams.teams_across} * ${teams.team_columns};
${positions.begin()}
% for loader in loaders:
  % if not loader.is_copied:
${loads.declare_staged(loader)}
${loads.fetch(loader, "depth_begin")}
  % endif
% endfor
float sums[${teams.team_columns // 2}] = {${dtype.zero}};
% if teams.is_split:
float recent[${teams.team_columns // 2}] = {${dtype.zero}};
% endif

#pragma unroll 1
for (uint stage = 0; stage < ${ahead}; stage++) {
  ${fill("stage", f"depth_begin + (index_t)stage * {tile.depth}")}
}
uint stage = 0, next = ${ahead};
#pragma unroll 1
for (index_t first = depth_begin; first < depth_end; first += ${tile.depth}) {
% if copies:
  ${unit.await_copies(ahead - 1)}
% endif
  ${unit.publish()}
  barrier(CLK_LOCAL_MEM_FENCE);
  const uint down = stage * ${teams.stage_bytes} + team_row * 128;
  const uint across = stage * ${teams.stage_bytes} + ${starts[by_column.name]} + team_column * 128;
% if teams.is_split:
  /* A unit truncates as it adds. So the small terms come first, and it never sums more than one step. */
  ${unit.multiply("recent", [(f"down + {by_row.tile_bytes}", "across"), ("down", f"across + {by_column.tile_bytes}"), ("down", "across")], True)}
% else:
  ${unit.multiply("sums", [("down", "across")], False)}
% endif
  ${fill("next", f"first + {ahead * tile.depth}")}
% if teams.is_split:
  ${unit.await_sums("recent")}
  #pragma unroll
  for (int i = 0; i < ${teams.team_columns // 2}; i++) sums[i] += recent[i];
% else:
  ${unit.await_steps(teams.in_flight)}
% endif
  stage = stage == ${teams.stages - 1} ? 0 : stage + 1;
  next = next == ${teams.stages - 1} ? 0 : next + 1;
}
% if not teams.is_split:
${unit.await_sums("sums")}
% endif
% if copies:
${unit.await_copies(0)}
% endif

barrier(CLK_LOCAL_MEM_FENCE);
__local float *const finished = (__local float *)stages;
% if teams.is_split:
#pragma unroll
for (int i = 0; i < ${teams.team_columns // 2}; i++) sums[i] = ${dtype.function("unscaled")}(sums[i]);
% endif
${unit.spill("sums", f"finished + team_row * {teams.row_pitch} + team_column", teams.row_pitch)}
barrier(CLK_LOCAL_MEM_FENCE);
#define TILE_ROW(line) (line)
${finishing.store(teams, tile.rows, longest_batch=min(teams.team_columns // 4 // results.width, 8) or 1)}

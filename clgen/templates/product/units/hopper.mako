## NVIDIA's compute capability 9.0, where a team is a warpgroup. emulated.mako says what each part does.
<%namespace name="ptx" file="../../ptx.mako"/>

<%def name="declare_local(size)">${ptx.declare_local(size)}</%def>

<%def name="copy(place, source, size, wanted)">${ptx.copy(f"stages_address + {place}", source, size, wanted)};</%def>

<%def name="end_copies()">${ptx.end_copies()};</%def>

<%def name="await_copies(pending)">${ptx.await_copies(pending)};</%def>

<%def name="publish()">${ptx.publish()};</%def>

<%def name="registers(sums)">${", ".join(f'"+f"({sums}[{index}])' for index in range(teams.team_columns // 2))}</%def>

<%def name="descriptor(loader, place, part)">\
"l"(${ptx.descriptor(f"stages_address + {place}", 8192, part * (2048 if loader.is_transposed else 32))})\
</%def>

<%def name="multiply(sums, pairs, restarts)">
<%
  count = teams.team_columns // 2
  kind = "tf32" if teams.is_split else teams.arithmetic
  shape = f"m64n{teams.team_columns}k{teams.tile.depth // 4}"
  slots = ", ".join(f"%{index}" for index in range(count))
  transposes = "" if kind == "tf32" else "".join(f", {int(loader.is_transposed)}" for loader in loaders)
%>
${ptx.begin_step()};
% for index, (down, across) in enumerate(pairs):
  % for part in range(4):
asm volatile("//sm_90a wgmma.mma_async.sync.aligned.${shape}.f32.${kind}.${kind} {${slots}}, %${count}, %${count + 1}, ${int(not restarts or index + part > 0)}, 1, 1${transposes};"
             : ${registers(sums)}
             : ${descriptor(loaders[0], down, part)}, ${descriptor(loaders[1], across, part)});
  % endfor
% endfor
${ptx.end_step()};
</%def>

<%def name="await_steps(pending)">${ptx.await_steps(pending)};</%def>

<%def name="await_sums(sums)">${ptx.await_steps(0, capture(registers, sums))};</%def>

<%def name="spill(sums, corner, pitch)">
#pragma unroll
for (int pair = 0; pair < ${teams.team_columns // 4}; pair++) {
  const uint row = item % 128 / 32 * 16 + pair % 2 * 8 + item % 32 / 4, column = pair / 2 * 8 + item % 4 * 2;
  *(__local float2 *)(${corner} + row * ${pitch} + column) = (float2)(${sums}[2 * pair], ${sums}[2 * pair + 1]);
}
</%def>

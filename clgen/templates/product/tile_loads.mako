## Moves a factor's tile from global memory to registers (fetch), and from there to local memory (put).
## In local memory a tile is [depth][outer], whichever way it lies in global memory.
<%namespace name="positions" file="tile_positions.mako"/>

<%def name="fetch(loader, first)">
<% name = loader.name %>
% if loader.reader:
${positions.fetch_packed(loader, first)}
<% return STOP_RENDERING %>
% endif
<%positions:each_load loader="${loader}" first="${first}">
  ${loader.dtype.c_type} loaded[${loader.width}] = {${", ".join([loader.dtype.zero] * loader.width)}};
  if (wanted) {
    ${vectors.load(loader.dtype, f"{name} + ({name}_outer[step] + offset)", vectors.lanes("loaded", loader.width))}
  }
% for lane in range(loader.width):
  ${name}_staged[level][step][${lane}] = ${dtype.cast(f"loaded[{lane}]", loader.dtype)};
% endfor
</%positions:each_load>
</%def>

<%def name="put(loader, stage)">
<%
  name = loader.name
  width = min(loader.outer_width, tiling.vector_width)
  vector = dtype.c_type + str(width)
%>
<%positions:each_fetched loader="${loader}">
  ${positions.locate_load(loader, "int")}
% if loader.has_spare_lanes:
  if (outer >= ${loader.extent}) continue;
% endif
% if loader.reader:
  ${positions.unpack(loader)}
% endif
% for lane in range(0, loader.width, width):
<% values = ", ".join(vectors.lanes("values" if loader.reader else f"{name}_staged[level][step]", loader.width)[lane:lane + width]) %>\
  % if loader.along_depth:
  ${name}_tile[${stage}][k + ${lane}][outer] = ${values};
  % elif width == 1:
  ${name}_tile[${stage}][k][outer + ${lane}] = ${values};
  % else:
  *(__local ${vector} *)&${name}_tile[${stage}][k][outer + ${lane}] = (${vector})(${values});
  % endif
% endfor
</%positions:each_fetched>
</%def>

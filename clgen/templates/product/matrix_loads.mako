## Moves a factor's tile into a stage of local memory: directly (copy), or through registers (fetch, then put).
## clgen/kernels/product/matrix_loader.py has the layout.
<%namespace name="positions" file="tile_positions.mako"/>
<%def name="declare_place(loader, start)">
${positions.locate_load(loader, "uint")}
const uint place = ${start} + ${loader.place("outer", "k")};
</%def>

<%def name="declare_staged(loader)">
% if not loader.reader:
uint ${loader.name}_staged[${loader.depth_steps}][${loader.outer_steps}][${loader.words}];
% endif
</%def>

<%def name="copy(loader, unit, start, first)">
<%positions:each_load loader="${loader}" first="${first}">
  ${declare_place(loader, start)}
  ${unit.copy("place", f"{loader.name} + (wanted ? {loader.name}_outer[step] + offset : 0)", loader.piece_bytes, "wanted")}
</%positions:each_load>
</%def>

<%def name="fetch(loader, first)">
<%
  name = loader.name
  piece_type = vectors.RAW_TYPES[loader.dtype.itemsize if loader.is_gathered else loader.piece_bytes]
%>
% if loader.reader:
${positions.fetch_packed(loader, first)}
<% return STOP_RENDERING %>
% endif
% for lane in range(loader.width if loader.is_gathered else 1):
<%positions:each_load loader="${loader}" first="${first} + ${str(lane)}">
  ${piece_type} piece = 0;
  if (wanted) piece = *(__global const ${piece_type} *)(${name} + (${name}_outer[step] + offset));
  % if loader.is_gathered or loader.words == 1:
  ${name}_staged[level][step][${lane}] = piece;
  % else:
    % for word in range(loader.words):
  ${name}_staged[level][step][${word}] = piece.s${word};
    % endfor
  % endif
</%positions:each_load>
% endfor
</%def>

## Each of the `conversions`, which are functions of a word, fills a tile of its own.
<%def name="put(loader, start, conversions=())">
<%
  words = vectors.lanes(f"{loader.name}_staged[level][step]", loader.words)
  piece_type = vectors.RAW_TYPES[loader.piece_bytes]
  if loader.reader:
      words = [f"(uint){loader.dtype.encode(value)}" for value in vectors.lanes("values", loader.width)]
  if loader.is_gathered or loader.reader:
      bits, count = 8 * loader.dtype.itemsize, 4 // loader.dtype.itemsize
      words = [" | ".join(word + f" << {at * bits}" * (at > 0) for at, word in enumerate(words[first:first + count])) for first in range(0, len(words), count)]
  parts = [[f"{loader.dtype.function(name)}({word})" for word in words] for name in conversions] or [words]
%>
<%positions:each_fetched loader="${loader}">
  ${declare_place(loader, start)}
% if loader.reader:
  ${positions.unpack(loader)}
% endif
% for index, part in enumerate(parts):
  *(__local ${piece_type} *)(stages + place + ${index * loader.tile_bytes}) = (${piece_type})(${", ".join(part)});
% endfor
</%positions:each_fetched>
</%def>

## Opens a loop over the places that a work-item reads, and declares `tap0`, `tap1`, ... for each dimension.
<%def name="open_taps(first, step)">
<%
  import math
  from clgen.ir.layout import Axis
%>
% if unrolled:
#pragma unroll
for (int tap = 0; tap < ${math.prod(taps)}; tap++) {
  % for at, size in enumerate(taps):
  const index_t tap${at} = tap / ${math.prod(taps[at + 1:])} % ${size};
  % endfor
% else:
<% places = kernel.walk("tap", [Axis(size, {}) for size in taps]) %>
for (index_t tap = ${first}; tap < ${kernel.size("tap_count", math.prod(taps))}; tap += ${step}) {
  ${places.locate("tap")}
  % for at in range(len(taps)):
  const index_t tap${at} = ${places.coordinate(at)};
  % endfor
% endif
</%def>

## The offset in a view of the coordinates `prefix0`, `prefix1`, ...
<%def name="spatial_offset(view, prefix)" filter="trim">
${" + ".join(f"{prefix}{at} * {kernel.size(f'{view}_stride{at}', axis.stride(view))}" for at, axis in enumerate(spatial))}
</%def>

## The same coordinates, counted row by row through the image's plane.
<%def name="plane_index(prefix)" filter="trim">
${"(" * len(dimensions)}${prefix}0)${"".join(f" * {each.size} + {prefix}{each.dimension})" for each in dimensions[1:])}
</%def>

<%def name="averaged(sum)">${f"{dtype.compute.function('divide')}({sum}, divisor)" if dtype.is_inexact else f"{sum} / divisor"}</%def>

## Declares `divisor` for the window from `start0`, ... to `end0`, ...
<%def name="declare_divisor()">
<%
  total = dtype.accumulator
  counted = " * ".join(
      each.counted(f"start{each.dimension}", f"end{each.dimension}", problem.count_include_pad) for each in dimensions)
  given = kernel.constant("given_divisor", problem.divisor or 0, total)
%>
const ${total.c_type} divisor = ${given} != 0 ? ${given} : (${total.c_type})max((index_t)(${counted}), (index_t)1);
</%def>

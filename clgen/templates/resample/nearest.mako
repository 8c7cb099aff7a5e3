## Copies the nearest pixel. torch rounds this coordinate to float32 whatever the image holds.
<%inherit file="separable.mako"/>
<%! from clgen.ir.dtypes import float32 %>
<%def name="open_taps(at)">
{
const float centre${at} = (at${at} + ${kernel.constant("shift", 0.5 * (problem.filter == "nearest_exact"), float32)}) * ${kernel.constant(f"scale{at}", lines[at].scale, float32)};
const index_t place${at} = min((index_t)fmin(centre${at}, (float)${line(at, "size")}), ${line(at, "size")} - 1) * ${line(at, "step")};
</%def>

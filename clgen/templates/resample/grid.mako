## A work-item finds the taps of one position, and then goes through its `share` of the channels.
## With a `turn` it takes those positions one after another, so it alone adds to its plane of the image.
## A tap outside the image has the place -1.
<%!
  from clgen.ir.dtypes import int32
%>
<%
  dtype, rank, writes = problem.samples.dtype, problem.rank, problem.writes
  real = dtype.compute
  T, number = real.c_type, real.literal
  stride = lambda name, at: kernel.size(f"{name}_stride{at}", operands[name].strides[at])
  kernel.constant("reflects", problem.padding == "reflection", int32)
  kernel.constant("clips", problem.padding != "zeros", int32)
  kernel.constant("low", 0 if problem.align_corners else -0.5, real)
  product = lambda sloped=None: " * ".join(f"{'slope' if at == sloped else 'weight'}{at}[tap{at}]" for at in range(rank))
%>
## Brings `x` into the image, and multiplies `rate` by the derivative of that.
<%def name="pad(x, rate)">
if (reflects && span > 0) {
  const ${T} turns = fabs(${x} - low) - trunc(fabs(${x} - low) / (2 * span)) * (2 * span);
  ${rate} *= (${x} < low) != (turns > span) ? -1 : 1;
  ${x} = fmin(turns, 2 * span - turns) + low;
}
if (clips) {
  ${rate} *= ${x} > 0 && ${x} < size - 1;
  ${x} = fmin(fmax(${x}, ${real.zero}), (${T})(size - 1));
}
</%def>
const index_t item = get_global_id(0);
if (item >= item_count) return;
% if turn:
const index_t part = item;
for (index_t position = ${kernel.size("first_position", turn.start)}; position < ${kernel.size("end_position", turn.stop)}; position++) {
% else:
const index_t part = ${kernel.divide("item", "position_count", positions)};
const index_t position = item - part * position_count;
% endif
const index_t batch = ${kernel.divide("part", "share_count", shares)};
const index_t first_channel = (part - batch * share_count) * share;
const index_t end_channel = min(first_channel + share, ${kernel.size("channel_count", problem.image.shape[1])});
${walk.locate("position")}

% for at in range(rank):
index_t place${at}[${taps}];
${T} weight${at}[${taps}], slope${at}[${taps}];
{
  const index_t size = ${kernel.size(f"size{at}", problem.image.shape[2 + at])};
  const ${T} span = size - 1 - 2 * low;
  const ${T} given = ${dtype.load("grid", f"batch * {stride('grid', 0)} + {walk.offset('grid')} + {rank - 1 - at} * {stride('grid', rank + 1)}")};
  ${T} ${"rate = 1, x = given" if problem.in_pixels else "rate = span / 2, x = fma(given + 1, rate, low)"};
  % if problem.filter != "cubic":
  ${pad("x", "rate")}
  % endif
  #pragma unroll
  for (int tap = 0; tap < ${taps}; tap++) {
  % if problem.filter == "nearest":
    const ${T} pixel = rint(x), weight = ${real.one}, slope = ${real.zero};
  % elif problem.filter == "linear":
    const ${T} pixel = floor(x) + tap, weight = tap ? x - floor(x) : 1 - (x - floor(x)), slope = 2 * tap - 1;
  % else:
    ${T} pixel = floor(x) + (tap - 1), unused = ${real.zero};
    const ${T} gap = fabs(x - floor(x) - (tap - 1));
    const bool is_near = tap == 1 || tap == 2;
    const ${T} weight = is_near ? (${number(1.25)} * gap - ${number(2.25)}) * gap * gap + 1 : ${number(-0.75)} * (gap - 1) * (gap - 2) * (gap - 2);
    const ${T} slope = (tap < 2 ? 1 : -1) * (is_near ? (${number(3.75)} * gap - ${number(4.5)}) * gap : (${number(7.5)} - ${number(2.25)} * gap) * gap - 6);
    ${pad("pixel", "unused")}
  % endif
    const bool inside = pixel >= 0 && pixel < size;
    place${at}[tap] = inside ? min((index_t)pixel, size - 1) * ${stride("image", 2 + at)} : -1;
## A coordinate that is not finite gives NaN in two dimensions and zero in three, as on torch's CPU.
    weight${at}[tap] = ${"weight" if rank == 2 else "inside ? weight : 0"};
    slope${at}[tap] = slope * rate;
  }
}
% endfor

% if writes == "grid":
${T} total[${rank}] = {${real.zero}};
% endif
for (index_t channel = first_channel; channel < end_channel; channel++) {
  const index_t plane = batch * ${stride("image", 0)} + channel * ${stride("image", 1)};
  const index_t sample_at = batch * ${stride("samples", 0)} + channel * ${stride("samples", 1)} + ${walk.offset("samples")};
  ${T} sample = ${real.zero if writes == "samples" else dtype.load("samples", "sample_at")};
% for at in range(rank):
  #pragma unroll
  for (int tap${at} = 0; tap${at} < ${taps}; tap${at}++) {
% endfor
    const bool inside = (${" | ".join(f"place{at}[tap{at}]" for at in range(rank))}) >= 0;
    const index_t offset = plane + (inside ? ${" + ".join(f"place{at}[tap{at}]" for at in range(rank))} : 0);
% if writes != "image":
    const ${T} loaded = ${dtype.load("image", "offset")}, value = inside ? loaded : ${real.zero};
% endif
% if writes == "samples":
    sample += value * (${product()});
% elif writes == "grid":
  % for at in range(rank):
    total[${rank - 1 - at}] += sample * value * (${product(at)});
  % endfor
% elif turn:
    if (inside) image[offset] += sample * (${product()});
% else:
    if (inside) ${real.function("atomic_add")}(image + offset, sample * (${product()}));
% endif
% for at in range(rank):
  }
% endfor
% if writes == "samples":
  ${dtype.store("samples", "sample_at", "sample")}
% endif
}
% if writes == "grid":
for (int at = 0; at < ${rank}; at++) {
  ${dtype.store("grid_gradient", f"batch * {stride('grid_gradient', 0)} + {walk.offset('grid_gradient')} + at * {stride('grid_gradient', rank + 1)}", "total[at]")}
}
% endif
% if turn:
}
% endif

## Tabulates every dimension of an interpolation, with a work-item for each row of `spans`.
## A sample's row holds the first pixel that it reads and the end of those; `weights[tap][sample]` go with them.
## For a gradient a row for each pixel follows, with the first sample that reads it and the end of those.
## The filter is an argument, since this kernel is tiny and one build then serves them all.
<%! from clgen.ir.dtypes import int32 %>
<%
  T, number = real.c_type, real.literal
  kernel.constant("radius", radius, int32)
  kernel.constant("antialias", problem.antialias, int32)
  kernel.constant("shift", 0 if problem.align_corners or problem.filter == "nearest" else 0.5, real)
  kernel.constant("sharpness", -0.5 if problem.antialias else -0.75, real)
%>
## Declares `first` and `end`, and `start`: the first pixel before it is clamped to the image.
<%def name="locate(sample)">
<% T, number = real.c_type, real.literal %>
${T} centre;
index_t start, end;
if (radius == 0) {
  centre = ((float)${sample} + (float)shift) * (float)scale;
  start = min((index_t)fmin(centre, (${T})size), size - 1);
  end = start + 1;
} else if (antialias) {
  centre = (${sample} + ${number(0.5)}) * scale;
  start = (index_t)clamp(centre - radius * widening + ${number(0.5)}, ${real.zero}, (${T})size);
  end = min((index_t)fmin(centre + radius * widening + ${number(0.5)}, (${T})size), start + taps);
} else {
  centre = clamp(fma(${sample} + shift, scale, -shift), (${T})(1 - radius), (${T})size);
  start = min((index_t)floor(centre), size - 1) + 1 - radius;
  end = start + 2 * radius;
}
const index_t first = clamp(start, (index_t)0, size - 1), unclamped_end = end;
end = start < size ? min(end, size) : size;
</%def>
## Declares `weight`, before it is normalised.
<%def name="respond(pixel)">
<% T, number = real.c_type, real.literal %>
const ${T} x = fabs(antialias ? (${pixel} - centre + ${number(0.5)}) * ${real.function("divide")}(1, widening) : ${pixel} - centre);
${T} weight = radius == 0;
if (x < radius) {
  if (radius == 1) weight = 1 - x;
  else if (radius == 3) weight = x == 0 ? 1 : sinpi(x) * sinpi(x / 3) / (x * x) * ${number(3 / 3.141592653589793**2)};
  else if (x < 1) weight = ((sharpness + 2) * x - (sharpness + 3)) * x * x + 1;
  else weight = sharpness * (x - 1) * (x - 2) * (x - 2);
}
</%def>
const index_t row = get_global_id(0);
if (row >= ${kernel.size("row_count", rows[-1])}) return;
index_t at = 0, size = 0, count = 0, taps = 0, cell = 0;
${T} scale = ${real.zero};
% for at, line in enumerate(lines):
if (row >= ${kernel.size(f"first_row{at}", rows[at])}) {
  at = row - first_row${at};
  size = ${kernel.size(f"size{at}", line.size)};
  count = ${kernel.size(f"count{at}", line.count)};
  taps = ${kernel.size(f"taps{at}", taps[at])};
  cell = ${kernel.size(f"first_cell{at}", cells[at])} + at;
  scale = ${kernel.constant(f"scale{at}", line.scale, real)};
}
% endfor
const ${T} widening = fmax(scale, ${real.one});

if (at >= count) {
  /* Spans only move forwards, so the samples that end after this pixel, or start after it, are found by bisection. */
  for (int side = 0; side < 2; side++) {
    index_t low = 0, high = count;
    while (low < high) {
      const index_t middle = low + (high - low) / 2;
      ${locate("middle")}
      if ((side ? first : end - 1) >= at - count + side) high = middle;
      else low = middle + 1;
    }
    spans[2 * row + side] = low;
  }
  return;
}

${locate("at")}
spans[2 * row] = first;
spans[2 * row + 1] = end;
${T} divisor = ${real.zero};
for (index_t pixel = start; antialias && pixel < unclamped_end; pixel++) {
  ${respond("pixel")}
  divisor += weight;
}
index_t pixel = start;
for (index_t tap = 0; tap < taps; tap++) {
  /* Pixels beyond an edge give their weights to the one on it. */
  ${T} sum = ${real.zero};
  for (; pixel < unclamped_end && min(pixel, size - 1) <= first + tap; pixel++) {
    ${respond("pixel")}
    sum += weight;
  }
  if (divisor != 0) sum = ${real.function("divide")}(sum, divisor);
% if fraction_bits is None:
  weights[cell + tap * count] = sum;
% else:
  weights[cell + tap * count] = (int)round(sum * ${kernel.constant("unit", 2**fraction_bits, real)});
% endif
}

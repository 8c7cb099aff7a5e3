## A work-item has one bin of one channel of one box. With a `turn` it takes those bins one after another, so it alone
## adds to its channel of the image.
<%! from clgen.ir.dtypes import int32 %>
<%
  dtype = problem.pooled.dtype
  real = dtype.compute
  T, (batch_count, channels, height, width), (rows, columns) = real.c_type, problem.image.shape, problem.pooled.shape[2:]
  corner = lambda at: dtype.load("boxes", f"box * boxes_stride0 + {at} * boxes_stride1")
  divide = real.function("divide")
  in_bins = f"({T}2)({divide}(length.x, bins.x), {divide}(length.y, bins.y))"
%>
const index_t item = get_global_id(0);
if (item >= item_count) return;
% if turn:
for (index_t bin = ${kernel.size("first_bin", turn.start)}; bin < ${kernel.size("end_bin", turn.stop)}; bin++) {
% else:
const index_t bin = item;
% endif
const index_t line = ${kernel.divide("bin", "column_count", columns)}, plane = ${kernel.divide("line", "row_count", rows)};
const index_t column = bin - line * column_count, row = line - plane * row_count;
% if turn:
const index_t box = plane, channel = item;
% else:
const index_t box = ${kernel.divide("plane", "channel_count", channels)}, channel = plane - box * channel_count;
% endif
const index_t pooled_at = box * pooled_stride0 + channel * pooled_stride1 + row * pooled_stride2 + column * pooled_stride3;
const ${T} batch = ${corner(0)};
if (!(batch > -1 && batch < ${kernel.size("batch_count", batch_count)})) {
  ${kernel.fault("a box names an image that is not among the {} of the batch", batch_count)}
  return;
}
const index_t origin = (index_t)batch * image_stride0 + channel * image_stride1;
const ${T}2 size = (${T}2)(${kernel.size("width", width)}, ${kernel.size("height", height)});
const ${T}2 bins = (${T}2)(column_count, row_count), own = (${T}2)(column, row);
const ${T}2 low = (${T}2)(${corner(1)}, ${corner(2)}) * scale, high = (${T}2)(${corner(3)}, ${corner(4)}) * scale;

% if problem.mode == "max":
const ${T}2 length = fmax(round(high) - round(low) + 1, ${real.one}), side = ${in_bins};
const ${T}2 first = fmin(fmax(floor(own * side) + round(low), ${real.zero}), size);
const ${T}2 end = fmin(fmax(ceil((own + 1) * side) + round(low), ${real.zero}), size);
${T} largest = end.x > first.x && end.y > first.y ? -FLT_MAX : ${real.zero};
int winner = -1;
for (index_t y = first.y; y < (index_t)end.y; y++) {
  for (index_t x = first.x; x < (index_t)end.x; x++) {
    const ${T} value = ${dtype.load("image", "origin + y * image_stride2 + x * image_stride3")};
    if (value > largest) largest = value, winner = y * width + x;
  }
}
${dtype.store("pooled", "pooled_at", "largest")}
winners[item] = winner;
% else:
const ${T} shift = ${kernel.constant("half_pixel", 0.5 * problem.aligned, real)};
const ${T}2 given = (high - shift) - (low - shift), length = shift > 0 ? given : fmax(given, ${real.one}), side = ${in_bins};
const ${T}2 count = ${kernel.constant("samples", problem.samples, int32)} ? (${T}2)(samples) : ceil(side);
const ${T}2 start = (low - shift) + own * side;
const ${T} divisor = fmax(count.x * count.y, ${real.one});
/* A box may be far larger than the image, so only the samples near that are visited. */
${T}2 first = ${real.zero}, visited = count;
if (!samples) {
  first = fmax(floor((-1 - start) * count / side) - 1, ${real.zero});
  visited = fmin(fmax(count - first, ${real.zero}), 2 * size + 8);
}
${T} sum = ${f"{dtype.load('pooled', 'pooled_at')} / divisor" if problem.mode == "align_backward" else real.zero};
for (index_t down = 0; down < (index_t)visited.y; down++) {
  for (index_t across = 0; across < (index_t)visited.x; across++) {
    const ${T}2 place = start + (first + (${T}2)(across, down) + ${real.literal(0.5)}) * side / count;
    if (!(place.x >= -1 && place.x <= size.x && place.y >= -1 && place.y <= size.y)) continue;
    const ${T}2 inside = clamp(place, (${T}2)(${real.zero}), size - 1), share = inside - floor(inside);
    #pragma unroll
    for (int tap = 0; tap < 4; tap++) {
      const index_t x = min((index_t)inside.x + tap % 2, width - 1), y = min((index_t)inside.y + tap / 2, height - 1);
      const index_t offset = origin + y * image_stride2 + x * image_stride3;
      const ${T} weight = (tap % 2 ? share.x : 1 - share.x) * (tap / 2 ? share.y : 1 - share.y);
  % if problem.mode == "align":
      sum += weight * ${dtype.load("image", "offset")};
  % elif turn:
      image[offset] += weight * sum;
  % else:
      ${real.function("atomic_add")}(image + offset, weight * sum);
  % endif
    }
  }
}
  % if problem.mode == "align":
${dtype.store("pooled", "pooled_at", "sum / divisor")}
  % endif
% endif
% if turn:
}
% endif

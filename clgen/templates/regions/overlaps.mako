## A work-item sets a bit for each of 32 boxes that come after its own, and overlap it too much.
<% T, zero = boxes.dtype.c_type, boxes.dtype.compute.zero %>
<%def name="read(at)">\
(${boxes.dtype.c_type}4)(${", ".join(boxes.dtype.load("boxes", f"({at}) * box_stride + {corner} * corner_stride") for corner in range(4))})\
</%def>
<% kernel.size("box_stride", boxes.strides[0]), kernel.size("corner_stride", boxes.strides[1]) %>
const index_t item = get_global_id(0), row = item / word_count, word = item - row * word_count, box = first + row;
if (box == 0) removed[word] = 0;
if (box >= end || word < box / 32) return;
const ${T}4 own = ${read("box")};
const ${T} area = (own.z - own.x) * (own.w - own.y);
uint found = 0;
for (index_t at = max(word * 32, box + 1); at < min(word * 32 + 32, box_count); at++) {
  const ${T}4 other = ${read("at")};
  const ${T}2 sides = fmax(fmin(own.zw, other.zw) - fmax(own.xy, other.xy), ${zero});
  const ${T} shared = sides.x * sides.y;
  found |= (uint)(${boxes.dtype.compute.function("divide")}(shared, area + (other.z - other.x) * (other.w - other.y) - shared) > threshold) << at % 32;
}
overlaps[item] = found;

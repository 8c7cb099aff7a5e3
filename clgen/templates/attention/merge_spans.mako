## Joins what a group found in each span: sums of values, then the largest score and the total of the powers.
<%namespace name="rows" file="rows.mako"/>
if (get_global_id(0) >= row_count * value_size) return;
${views.locate("get_global_id(0)", order)}
const index_t row = ${views.row("position")}, pitch = value_size + 2;
__global const ${real} *own = partials + row * splits * pitch;
${real} largest = ${compute.lowest}, total = ${compute.zero}, sum = ${compute.zero};
for (index_t split = 0; split < splits; split++) largest = fmax(largest, own[split * pitch + value_size]);
const ${real} shift = largest == ${compute.lowest} ? ${compute.zero} : largest;
for (index_t split = 0; split < splits; split++, own += pitch) {
  const ${real} decay = exp(own[value_size] - shift);
  total += own[value_size + 1] * decay;
  sum += own[feature] * decay;
}
${rows.finish("feature == 0")}
${vectors.store(dtype, views.address("output", "position", "feature", 1), ["sum * factor"])}

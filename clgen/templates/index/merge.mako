## One pass of a stable merge sort: within each segment, `fan_in` sorted runs become one. An entry's new place is
## the number of entries that come before it, which a binary search of each run finds. The searches go in step, so
## that their loads overlap. `run` is a power of two.
const index_t position = get_global_id(0);
if (position >= entry_count) return;
const index_t segment_start = ${kernel.divide("position", "segment_size", segment)} * segment_size;
const index_t first = segment_start + ((position - segment_start) & -(run * ${fan_in}));
const index_t available = segment_start + segment_size - first;
const index_t key = entries[2 * position];

index_t before[${fan_in}] = {0};
/* The step of 1 is taken twice, since a count can be anything from 0 to `run`. */
for (index_t remaining = run; remaining > 0; remaining /= 2) {
  const index_t stride = max(remaining / 2, (index_t)1);
  #pragma unroll
  for (int way = 0; way < ${fan_in}; way++) {
    const index_t probe = way * run + before[way] + stride - 1;
    const index_t other = entries[2 * (first + min(probe, available - 1))];
    const bool precedes = (other < key) | ((other == key) & (first + probe < position));
    before[way] += ((probe < available) & precedes) ? stride : 0;
  }
}

index_t place = first;
#pragma unroll
for (int way = 0; way < ${fan_in}; way++) place += before[way];
merged[2 * place] = key;
merged[2 * place + 1] = entries[2 * position + 1];

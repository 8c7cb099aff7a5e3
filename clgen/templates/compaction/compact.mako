## Each work-item counts a run of its group's block, and learns how many true elements precede that run.
## The places are gathered in local memory, so that neighbouring work-items write neighbouring ones.
<% run, span = block // group_size, min(group_size, 16) %>
__local int of_run[${group_size}], of_span[${group_size // span}];
__local ushort found[${block}];
const int item = get_local_id(0);
const index_t block = get_group_id(0), start = block * ${block};
const int first = item * ${run}, end = min((index_t)(first + ${run}), mask_length - start);

int count = 0;
for (int at = first; at < end; at++) count += mask[(start + at) * mask_step] != 0;
of_run[item] = count;
barrier(CLK_LOCAL_MEM_FENCE);

int before = 0;
for (int other = item - item % ${span}; other < item; other++) before += of_run[other];
if (item % ${span} == ${span - 1}) of_span[item / ${span}] = before + count;
barrier(CLK_LOCAL_MEM_FENCE);

for (int other = 0; other < item / ${span}; other++) before += of_span[other];
/* A false element's place is overwritten by the next one, so no branch depends on the mask. */
for (int at = first, stop = before + count; before < stop; at++) {
  found[before] = at;
  before += mask[(start + at) * mask_step] != 0;
}
barrier(CLK_LOCAL_MEM_FENCE);

const long earlier = block ? counts[(block - 1) * counts_step] : 0;
const long kept = min(counts[block * counts_step], (long)places_length) - earlier;
for (int at = item; at < kept; at += ${group_size}) places[(earlier + at) * places_step] = start + found[at];

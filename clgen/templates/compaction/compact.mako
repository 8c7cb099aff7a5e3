## Each work-item counts a run of its group's block, and learns how many true elements precede that run.
## The places are gathered in local memory, so that neighbouring work-items write neighbouring ones.
<%namespace file="/prefix_sum.mako" import="*"/>
<% run = block // group_size %>
${declare_prefix_sum()}
__local ushort found[${block}];
const int item = get_local_id(0);
const index_t block = get_group_id(0), start = block * ${block};
const int first = item * ${run}, end = min((index_t)(first + ${run}), mask_length - start);

int count = 0;
for (int at = first; at < end; at++) count += mask[(start + at) * mask_step] != 0;
${prefix_sum("count")}
/* A false element's place is overwritten by the next one, so no branch depends on the mask. */
for (int at = first, stop = before + count; before < stop; at++) {
  found[before] = at;
  before += mask[(start + at) * mask_step] != 0;
}
barrier(CLK_LOCAL_MEM_FENCE);

const long earlier = block ? counts[(block - 1) * counts_step] : 0;
const long kept = min(counts[block * counts_step], (long)places_length) - earlier;
for (int at = item; at < kept; at += ${group_size}) places[(earlier + at) * places_step] = start + found[at];

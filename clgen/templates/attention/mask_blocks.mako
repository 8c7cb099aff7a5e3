## A work-group looks at one block of the mask. Bit 0 of its kind says that some key is seen, and bit 1 that the mask
## changes some score. A mask that heads or queries share is read once for all of them.
<% width = views.width("mask", 8) if problem.mask else 1 %>
__local uint found;
${views.locate("get_group_id(0)", order)}
const index_t first_query = query_block * block_queries, first_key = key_block * ${block_keys};
const int queries = min(query_count - first_query, block_queries);
if (get_local_id(0) == 0) found = 0;
barrier(CLK_LOCAL_MEM_FENCE);
uint kind = 0;
#pragma unroll 4
for (uint at = get_local_id(0) * ${width}; at < queries * ${block_keys}; at += ${group_size * width}) {
  const index_t query_at = first_query + (index_t)(at / ${block_keys}), key_at = min(first_key + (index_t)(at % ${block_keys}), key_count - ${width});
% if problem.mask:
  ${problem.mask.dtype.c_type} elements[${width}];
  ${vectors.load(problem.mask.dtype, views.address("mask", "query_at", "key_at", width), vectors.lanes("elements", width))}
  #pragma unroll
  for (int lane = 0; lane < ${width}; lane++) {
    const float bias = ${views.as_bias("elements[lane]")};
    kind |= (bias != ${compute.lowest}) | (bias != 0) << 1;
  }
% else:
  bool seen;
  ${views.assign("head", "query_at", "key_at", seen=problem.seen)}
  kind |= seen ? 1 : 2;
% endif
}
atomic_or(&found, kind);
barrier(CLK_LOCAL_MEM_FENCE);
if (get_local_id(0) == 0) ((__global uint *)kinds)[get_group_id(0)] = found;

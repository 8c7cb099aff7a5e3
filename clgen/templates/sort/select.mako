## A group narrows one row down to the element of a rank, by counting one byte of the candidates at a time.
## The key's bytes come first and then the index's, so ties keep their order, and one candidate is always left.
<%namespace file="shared.mako" import="read_key"/>
<%def name="each_candidate()">
for (index_t at = item; at < row_length; at += ${group_size}) {
  ${read_key("input[input_row + at * input_step]")}
  if ((key & key_mask) == key_prefix && (at & index_mask) == index_prefix) {
    ${caller.body()}
  }
}
</%def>
<% K = entries.key.c_type %>
__local int counts[256], sums[16];
const int item = get_local_id(0);
const index_t row = get_group_id(0);
${walk.locate("row")}
const index_t input_row = ${walk.offset("input")};
int rank = clamp(ranks[${walk.offset("ranks")}], 0L, (long)row_length - 1), candidates;
${K} key_mask = 0, key_prefix = 0;
uint index_mask = 0, index_prefix = 0;
int key_shift = ${8 * entries.stored.itemsize - 8}, index_shift = (31 - clz((int)row_length)) & ~7;

do {
  for (int digit = item; digit < 256; digit += ${group_size}) counts[digit] = 0;
  barrier(CLK_LOCAL_MEM_FENCE);
  <%self:each_candidate>
    const int digit = (key_shift >= 0 ? (uint)(key >> key_shift) : (uint)at >> index_shift) & 255;
    ${"counts[digit]++" if group_size == 1 else "atomic_inc(&counts[digit])"};
  </%self:each_candidate>
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int part = item; part < 16; part += ${group_size}) {
    int sum = 0;
    for (int digit = 16 * part; digit < 16 * part + 16; digit++) sum += counts[digit];
    sums[part] = sum;
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  int chosen = 0;
  for (; rank >= sums[chosen / 16]; chosen += 16) rank -= sums[chosen / 16];
  for (; rank >= counts[chosen]; chosen++) rank -= counts[chosen];
  candidates = counts[chosen];
  if (key_shift >= 0) {
    key_mask |= (${K})255 << key_shift;
    key_prefix |= (${K})chosen << key_shift;
    key_shift -= 8;
  } else {
    index_mask |= 255u << index_shift;
    index_prefix |= (uint)chosen << index_shift;
    index_shift -= 8;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
} while (candidates > 1);

<%self:each_candidate>
  values[${walk.offset("values")}] = input[input_row + at * input_step];
  indices[${walk.offset("indices")}] = at;
</%self:each_candidate>

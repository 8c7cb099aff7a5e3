## A group counts the true elements of its block.
<%namespace name="loops" file="/loops.mako"/>
__local int partial[${group_size}];
const int item = get_local_id(0);
const index_t start = (index_t)get_group_id(0) * ${block};
const int size = min((index_t)${block}, mask_length - start);

int count = 0;
for (int at = item; at < size; at += ${group_size}) count += mask[(start + at) * mask_step] != 0;
partial[item] = count;
<%loops:tree item="item" ends_with_barrier="${False}">
  partial[item] += partial[item + distance];
</%loops:tree>
if (item == 0) counts[(index_t)get_group_id(0) * counts_step] = partial[0];

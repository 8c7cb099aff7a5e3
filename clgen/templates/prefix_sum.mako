## The exclusive prefix sum of one integer from each work-item of a group: within spans of 16, and then across them.
<%def name="declare_prefix_sum()">
__local int of_item[${group_size}], of_span[${group_size // min(group_size, 16)}];
</%def>

## Declares `before`. A barrier must come before the next use.
<%def name="prefix_sum(count)">
<% span = min(group_size, 16) %>\
of_item[item] = ${count};
barrier(CLK_LOCAL_MEM_FENCE);
int before = 0;
for (int other = item - item % ${span}; other < item; other++) before += of_item[other];
if (item % ${span} == ${span - 1}) of_span[item / ${span}] = before + ${count};
barrier(CLK_LOCAL_MEM_FENCE);
for (int other = 0; other < item / ${span}; other++) before += of_span[other];
</%def>

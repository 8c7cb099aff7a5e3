<%namespace name="loops" file="/loops.mako"/>

## Parameters cannot be indexed, so a group finds its tensor's by bisection. The whole group takes the same branches.
## `bound` gives the first group of a place.
<%def name="find_tensor(streams, bound)">
const index_t group = get_group_id(0);
index_t size, start;
% for stream in streams:
${stream.c_type} ${stream.name};
% endfor
${bisect(streams, bound, 0, places)}
</%def>

<%def name="bisect(streams, bound, first, end)">\
% if end - first > 1:
if (group < ${bound((first + end) // 2)}) {
${bisect(streams, bound, first, (first + end) // 2)}\
} else {
${bisect(streams, bound, (first + end) // 2, end)}\
}
% else:
size = size_${first};
start = start_${first};
  % for stream in streams:
${stream.name} = ${stream.name}_${first}${"" if stream.role == "scalar" else f" + {stream.name}_{first}_offset"};
  % endfor
% endif
</%def>

## The first of this work-item's elements.
<%def name="first_element()">
const index_t first = (group - start) * ${group_size * items} + (index_t)get_local_id(0) * ${items if order == "runs" else 1};
</%def>

## Combines the group's values of `total` in `totals[0]`.
<%def name="combine_group()">
__local ${dtype.c_type} totals[${group_size}];
const int lane = get_local_id(0);
totals[lane] = total;
<%loops:tree item="lane" ends_with_barrier="${False}">
  totals[lane] = ${combine("totals[lane]", "totals[lane + distance]")};
</%loops:tree>
</%def>

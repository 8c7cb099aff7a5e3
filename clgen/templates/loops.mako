## Loops that several families share.

## The head of an unrolled loop.
<%def name="each(index, count)">\
#pragma unroll
for (int ${index} = 0; ${index} < ${count}; ${index}++)\
</%def>

## The same as a macro, for kernels with many.
<%def name="define_each()">\
#define EACH(index, count) _Pragma("unroll") for (int index = 0; index < (count); index++)\
</%def>

## Halves a group's values in local memory until `kept` are left. The caller's body merges the value at
## `item + distance` into that at `item`. `fence` is that of the barrier before the first round.
## A result that only its own work-item reads needs no barrier after the last round.
<%def name="tree(item, kept=1, fence='CLK_LOCAL_MEM_FENCE', ends_with_barrier=True)">\
% if ends_with_barrier:
barrier(${fence});
% endif
for (int distance = ${group_size // 2}; distance >= ${kept}; distance /= 2) {
% if not ends_with_barrier:
  barrier(${fence});
% endif
  if (${item} < distance) {
    ${capture(caller.body).strip()}
  }
% if ends_with_barrier:
  barrier(CLK_LOCAL_MEM_FENCE);
% endif
}\
</%def>

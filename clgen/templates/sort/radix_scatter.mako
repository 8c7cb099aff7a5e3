## A group moves the entries of its chunk to their places in the order of one byte, keeping the order of equal bytes.
## A group of several first sorts each tile in local memory, a nibble at a time, so that its writes are neighbours.
<%namespace file="shared.mako" import="entry_type, padding, entry_in, read_entry, write_entry"/>
<%namespace file="radix_shared.mako" import="locate_chunk, digit_of"/>
<%namespace file="/prefix_sum.mako" import="*"/>
<% tile, share = group_size * items, max(256 // group_size, 1) %>
<%def name="place_entry(place)">
{
  const index_t at = ${place};
% if is_last:
  if (at < kept) {
    ${write_entry()}
  }
% else:
  ${entry_in("target", "row * row_length + at")} = entry;
% endif
}
</%def>
<%def name="each_sorted()">
for (int slot = item; slot < filled; slot += ${group_size}) {
  const ${entry_type()} entry = shared[slot];
  const int digit = ${digit_of("entry")};
  ${caller.body()}
}
barrier(CLK_LOCAL_MEM_FENCE);
</%def>
__local int places[256];
${declare_prefix_sum()}
% if group_size > 1:
__local ${entry_type()} shared[${tile}];
/* One for each nibble and work-item, with a gap after every 16 that spreads them over the banks. */
__local ushort counters[${18 * group_size}];
#define COUNTER(nibble) counters[((nibble) * ${group_size} + item) / 16 * 18 + ((nibble) * ${group_size} + item) % 16]
% endif
${locate_chunk()}
% if is_first:
const bool is_needless = false;
% else:
const bool is_needless = totals[row * 256 + ${digit_of(capture(entry_in, "source", "row * row_length"))}] == row_length;
% endif
% if is_last:
if (is_needless) {
  #pragma unroll 4
  for (index_t at = item; at < size; at += ${group_size}) {
    ${read_entry()}
    const index_t place = run * chunk + at;
    ${place_entry("place")}
  }
  return;
}
% else:
__global ulong *const target = side ? first_side : second_side;
if (run == 0 && item == 0) sides[row * 8 + byte] = is_needless ? side : !side;
if (is_needless) return;
% endif

{
  const int first = min(item * ${share}, 256), end = min(first + ${share}, 256);
  int count = 0;
  for (int digit = first; digit < end; digit++) count += totals[row * 256 + digit];
  ${prefix_sum("count")}
  for (int digit = first; digit < end; digit++) {
    places[digit] = before + counts[(row * 256 + digit) * runs + run];
    before += totals[row * 256 + digit];
  }
}

% if group_size == 1:
for (index_t at = 0; at < size; at++) {
  ${read_entry()}
  ${place_entry(f"places[{capture(digit_of, 'entry')}]++")}
}
% else:
index_t done = 0;
do {
  const int filled = min(size - done, (index_t)${tile});
  /* Without a branch, the loads wait together. */
  #pragma unroll
  for (int turn = 0; turn < ${items}; turn++) {
    const int slot = turn * ${group_size} + item;
    const index_t at = done + min(slot, filled - 1);
    ${read_entry()}
    shared[slot] = slot < filled ? entry : ${padding()};
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  % for shift in (0, 4):
  {
    ${entry_type()} own[${items}];
    int ranks[${items}], count = 0;
    for (int nibble = 0; nibble < 16; nibble++) COUNTER(nibble) = 0;
    #pragma unroll
    for (int at = 0; at < ${items}; at++) {
      own[at] = shared[item * ${items} + at];
      const int nibble = ${digit_of("own[at]")} >> ${shift} & 15;
      ranks[at] = COUNTER(nibble)++;
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    for (int at = item * 18; at < item * 18 + 16; at++) count += counters[at];
    ${prefix_sum("count")}
    for (int at = item * 18; at < item * 18 + 16; at++) {
      const int counted = counters[at];
      counters[at] = before;
      before += counted;
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    #pragma unroll
    for (int at = 0; at < ${items}; at++) {
      const int nibble = ${digit_of("own[at]")} >> ${shift} & 15;
      shared[COUNTER(nibble) + ranks[at]] = own[at];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  % endfor

  /* The first and the last entry of each digit move its place back by their slot, and then on past it. */
  <%self:each_sorted>
    if (slot == 0 || digit != ${digit_of("shared[slot - 1]")}) places[digit] -= slot;
  </%self:each_sorted>
  <%self:each_sorted>
    ${place_entry("places[digit] + slot")}
  </%self:each_sorted>
  <%self:each_sorted>
    if (slot == filled - 1 || digit != ${digit_of("shared[slot + 1]")}) places[digit] += slot + 1;
  </%self:each_sorted>
  done += ${tile};
} while (done < size);
% endif

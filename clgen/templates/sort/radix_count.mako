## A group counts how often each value of one byte occurs among the keys of its chunk.
<%namespace file="shared.mako" import="read_entry"/>
<%namespace file="radix_shared.mako" import="locate_chunk, digit_of"/>
__local int found[256];
${locate_chunk()}
for (int digit = item; digit < 256; digit += ${group_size}) found[digit] = 0;
barrier(CLK_LOCAL_MEM_FENCE);

% if group_size == 1:
for (index_t at = 0; at < size; at++) {
  ${read_entry()}
  found[${digit_of("entry")}]++;
}
% else:
/* High bytes are often all alike, and atomics on one counter take turns. */
int held = 0, repeats = 0;
for (index_t at = item; at < size; at += ${group_size}) {
  ${read_entry()}
  const int digit = ${digit_of("entry")};
  if (digit != held) {
    atomic_add(&found[held], repeats);
    held = digit;
    repeats = 0;
  }
  repeats++;
}
atomic_add(&found[held], repeats);
% endif
barrier(CLK_LOCAL_MEM_FENCE);

for (int digit = item; digit < 256; digit += ${group_size}) counts[(row * 256 + digit) * runs + run] = found[digit];

## One work-group walks a strip, 32 boxes at a time. Every work-item settles those among themselves, and then they share
## the later words, where the kept boxes remove others.
for (index_t start = first; ; start += 32) {
  const index_t word = start / 32;
  const int count = min(end - start, (index_t)32);
  __global const uint *const rows = overlaps + (start - first) * word_count;
  uint gone = removed[word];
  for (int bit = 0; bit < count; bit++) gone |= gone >> bit & 1 ? 0 : rows[bit * word_count + word];
  for (int bit = get_local_id(0); bit < count; bit += ${group_size}) kept[start + bit] = !(gone >> bit & 1);
  for (index_t later = word + 1 + get_local_id(0); later < word_count; later += ${group_size}) {
    uint found = removed[later];
    for (int bit = 0; bit < count; bit++) found |= gone >> bit & 1 ? 0 : rows[bit * word_count + later];
    removed[later] = found;
  }
  barrier(CLK_GLOBAL_MEM_FENCE);
  if (start + 32 >= end) break;
}

## A group covers `channel_lanes` channels and one split of the positions. Each work-item sums all taps of one
## channel over its share of them. The result is partials[split][channel][tap].
<%namespace name="loops" file="/loops.mako"/>
__local ${dtype.c_type} exchange[${group_size}];
const int item = get_local_id(0);
${tiles.locate("(index_t)get_group_id(0)")}
const index_t split = ${tiles.coordinate(0)};
const index_t channel = ${tiles.coordinate(1)} * ${channel_lanes} + item % ${channel_lanes};
const index_t end = channel < channel_count ? min((index_t)((split + 1) * split_runs), run_count) : 0;
${channels.locate("channel")}

${dtype.c_type} sums[${tap_count}] = {${", ".join([dtype.zero] * tap_count)}};
for (index_t position = split * split_runs + item / ${channel_lanes}; position < end; position += ${position_lanes}) {
  ${walk.locate("position")}
% for view in views:
  const index_t ${view}_at = ${view}_start + ${channels.offset(view)} + ${walk.offset(view)};
% endfor
  ${loads}

% for lane, tap, left, right in terms:
  ${multiply_add(dtype, f"sums[{tap}]", left, right)}
% endfor
}

/* The loop below indexes its array, which would keep `sums` itself out of registers. */
const ${dtype.c_type} totals[${tap_count}] = {${", ".join(vectors.lanes("sums", tap_count))}};
for (int tap = 0; tap < ${tap_count}; tap++) {
  exchange[item] = totals[tap];
  <%loops:tree item="item" kept="${channel_lanes}">
    exchange[item] += exchange[item + distance];
  </%loops:tree>
  if (item < ${channel_lanes} && channel < channel_count) {
    partials[(split * channel_count + channel) * ${tap_count} + tap] = exchange[item];
  }
}

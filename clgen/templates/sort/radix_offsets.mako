## A line holds one digit's counts in the chunks of one row. They become their exclusive prefix sums, and a total.
<%namespace file="/prefix_sum.mako" import="*"/>
% if is_short:
const index_t line = get_global_id(0), first = line * runs, end = first + runs;
if (line >= line_count) return;
int before = 0;
% else:
${declare_prefix_sum()}
const int item = get_local_id(0);
const index_t line = get_group_id(0), share = (runs + ${group_size - 1}) / ${group_size};
const index_t first = line * runs + item * share, end = min(first + share, (line + 1) * runs);
int count = 0;
for (index_t at = first; at < end; at++) count += counts[at];
${prefix_sum("count")}
% endif
for (index_t at = first; at < end; at++) {
  const int own = counts[at];
  counts[at] = before;
  before += own;
}
${"" if is_short else f"if (item == {group_size - 1}) "}totals[line] = before;

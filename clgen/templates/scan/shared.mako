## A line is one chunk of one row, from `start` to `end`. Work-items past the last line get an empty one.
<%def name="take_line()">
% if cooperative:
  % for part, dtype in combiner.parts.items():
__local ${dtype.c_type} shared_${part}[${group_size}];
  % endfor
const int item = get_local_id(0);
const int lane = (item / lane_step) & (lanes - 1), columns = ${group_size} / lanes;
const index_t wanted = (index_t)get_group_id(0) * columns + ((item / column_step) & (columns - 1));
% else:
const int lane = 0, lanes = 1;
const index_t wanted = get_global_id(0);
if (wanted >= line_count) return;
% endif
const index_t line = min(wanted, line_count - 1);
const index_t chunk = ${kernel.divide("line", "row_count", row_count)};
const index_t row = line - chunk * row_count;
const index_t start = chunk * chunk_length;
const index_t end = wanted < line_count ? min(start + chunk_length, row_length) : start;
${walk.locate("row")}
input += ${walk.offset("input")};
</%def>

## Declares `own`: a partial result for each of the elements from `first` on.
<%def name="read_items()">
<% code = generate([problem.prologue], {"element0": "given[at]"}) %>
## Mesa 22.3 crashes on running extremes whose elements pass through an array of `char`.
${"int" if problem.input.dtype.c_type == "char" and "index" in combiner.parts else problem.input.dtype.c_type} given[${items}];
% if views:
if (first + ${items} <= end) {
  ${views["input"].read("first", vectors.lanes("given", items))}
} else
% endif
{
  #pragma unroll
  for (int at = 0; at < ${items}; at++) {
    given[at] = ${problem.input.dtype.load("input", f"min(first + at, row_length - 1) * {kernel.size('input_step', along.stride('input'))}")};
  }
}
% for part, dtype in combiner.parts.items():
${dtype.c_type} own_${part}[${items}];
% endfor
#pragma unroll
for (int at = 0; at < ${items}; at++) {
  ${code.statements}
% for part, value in zip(combiner.parts, (code.values[0], "first + at")):
  own_${part}[at] = first + at < end ? ${value} : ${combiner.identity(part)};
% endfor
}
</%def>

## Turns each lane's `total` into that of all lanes, and adds those of the earlier lanes to `earlier`.
<%def name="share(total, earlier=None)">
% if cooperative:
${combiner.copy("shared[item]", total)}
barrier(CLK_LOCAL_MEM_FENCE);
for (int distance = 1; distance < lanes; distance *= 2) {
  if (lane >= distance) ${combiner.add(total, "shared[item - distance * lane_step]")}
  barrier(CLK_LOCAL_MEM_FENCE);
  ${combiner.copy("shared[item]", total)}
  barrier(CLK_LOCAL_MEM_FENCE);
}
  % if earlier:
if (lane > 0) ${combiner.add(earlier, "shared[item - lane_step]")}
  % endif
${combiner.copy(total, "shared[item + (lanes - 1 - lane) * lane_step]")}
barrier(CLK_LOCAL_MEM_FENCE);
% endif
</%def>

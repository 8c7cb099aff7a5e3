## A work-item finds the owner of one index, and then reduces `width` columns of one bag.
<%! from clgen.ir.dtypes import int64 %>
<%
  dtype, (rows, columns) = problem.table.dtype, problem.table.shape
  for name in ("index_count", "offset_count", "bag_count"):
    kernel.size(name, getattr(problem, name))
%>
const index_t item = get_global_id(0);
if (item < index_count) {
  index_t low = 0, high = offset_count;
  while (low < high) {
    const index_t middle = low + (high - low) / 2;
    if (offsets[middle] <= item) low = middle + 1;
    else high = middle;
  }
  owners[item] = low <= bag_count ? low - 1 : -1;
}

const index_t bag = ${kernel.divide("item", "run_count", runs)};
const index_t column = (item - bag * run_count) * ${width};
if (bag >= bag_count) {
  if (bag < offset_count) sizes[bag] = 0;
  return;
}
const bool has_columns = ${kernel.size("column_count", columns)} > 0;
long first = offsets[bag], end = bag + 1 < offset_count ? offsets[bag + 1] : index_count;
if ((ulong)first > (ulong)end || (ulong)end > (ulong)index_count || (bag == 0 && first != 0)) {
  ${kernel.fault("embedding_bag: offsets must start at 0, never decrease, and not exceed the number of indices", name="bad_offset")}
  first = end = 0;
}

${dtype.c_type} total[${width}] = {${dtype.zero}}, value[${width}];
index_t size = 0, winner[${width}];
for (index_t place = first; place < (index_t)end; place++) {
  const long row = indices[place];
  if ((ulong)row >= (ulong)${kernel.size("row_count", rows)}) {
    ${kernel.fault("embedding_bag: an index is out of bounds for {} rows", rows)}
    continue;
  }
  if (row == ${kernel.constant("skipped", problem.skipped, int64)}) continue;
  size++;
  if (!has_columns) continue;
  const index_t offset = (index_t)row * ${kernel.size("row_stride", problem.table.strides[0])} + column * ${kernel.size("column_stride", problem.table.strides[1])};
  ${table.read("offset", vectors.lanes("value", width))}
  #pragma unroll
  for (int lane = 0; lane < ${width}; lane++) {
% if problem.mode == "max":
    if (size == 1 || value[lane] > total[lane]) {
      total[lane] = value[lane];
      winner[lane] = row;
    }
% elif problem.weighted:
    total[lane] += ${dtype.load("weights", "place")} * value[lane];
% else:
    total[lane] += value[lane];
% endif
  }
}

if (column == 0) sizes[bag] = size;
if (!has_columns) return;
const ${dtype.c_type} divisor = ${kernel.size("averages", problem.mode == "mean")} && size ? size : 1;
#pragma unroll
for (int lane = 0; lane < ${width}; lane++) {
  ${dtype.store("result", f"item * {width} + lane", f"{dtype.compute.function('divide')}(total[lane], divisor)")}
% if problem.mode == "max":
  winners[item * ${width} + lane] = size ? winner[lane] : -1;
% endif
}

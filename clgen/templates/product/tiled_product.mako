## A work-group computes one tile of the product; clgen/kernels/product/contraction.py has the index formula.
##
## A work-item keeps item_rows by item_columns sums in registers. They are not one block of the tile, but runs
## of one vector's width, a whole group's width apart, so that neighbouring work-items read neighbouring local
## memory. A tile's rows are padded by one vector, which spreads transposing stores over the banks.
<%namespace name="positions" file="tile_positions.mako"/>
<%namespace name="loads" file="tile_loads.mako"/>
<%
  by_row, by_column = loaders
  width = tiling.vector_width
  row_runs, column_runs = tiling.item_rows // row_width, tiling.item_columns // width
  patch_size = patch_rows * tiling.patch_columns
  patches_across = tiling.group_columns // tiling.patch_columns

  def vector(lanes):
      return dtype.c_type + (str(lanes) if lanes > 1 else "")

  def lane_of(value, lane, lanes):
      return f"{value}.s{lane:x}" if lanes > 1 else value
%>
<%def name="multiply(stage)">
#pragma unroll
for (int k = 0; k < ${tiling.tile_depth}; k++) {
% for run in range(row_runs):
  const ${vector(row_width)} down${run} = *(__local const ${vector(row_width)} *)&${by_row.name}_tile[${stage}][k][item_row + ${run * tiling.group_rows * row_width}];
% endfor
% for run in range(column_runs):
  const ${vector(width)} across${run} = *(__local const ${vector(width)} *)&${by_column.name}_tile[${stage}][k][item_column + ${run * tiling.group_columns * width}];
% endfor
% for row in range(tiling.item_rows):
  % for run in range(column_runs):
  ${multiply_add(dtype, f"sum{row}_{run}", lane_of(f"down{row // row_width}", row % row_width, row_width), f"across{run}")}
  % endfor
% endfor
}
</%def>
% for loader in loaders:
__local ${dtype.c_type} ${loader.name}_tile[${tiling.stages}][${tiling.tile_depth}][${max(loader.extent, width) + width}] __attribute__((aligned(128)));
% endfor

const int item = get_local_id(0), patch = item / ${patch_size};
const int item_row = (patch / ${patches_across} * ${patch_rows} + item % ${patch_size} / ${tiling.patch_columns}) * ${row_width};
const int item_column = (patch % ${patches_across} * ${tiling.patch_columns} + item % ${tiling.patch_columns}) * ${width};
${positions.begin()}
% for loader in loaders:
  % if not loader.reader:
${dtype.c_type} ${loader.name}_staged[${loader.depth_steps}][${loader.outer_steps}][${loader.width}];
  % endif
% endfor
% for row in range(tiling.item_rows):
${vector(width)} ${", ".join(f"sum{row}_{run} = {dtype.zero}" for run in range(column_runs))};
% endfor

% if tiling.stages == 1:
for (index_t first = depth_begin; first < depth_end; first += ${tiling.tile_depth}) {
  % for loader in loaders:
  ${loads.fetch(loader, "first")}
  % endfor
  % for loader in loaders:
  ${loads.put(loader, 0)}
  % endfor
  barrier(CLK_LOCAL_MEM_FENCE);
  ${multiply(0)}
  barrier(CLK_LOCAL_MEM_FENCE);
}
% else:
  % for loader in loaders:
${loads.fetch(loader, "depth_begin")}
  % endfor
int stage = 0;
for (index_t first = depth_begin; first < depth_end; first += ${tiling.tile_depth}, stage ^= 1) {
  /* One barrier is enough: the stage that is written here was last read before the previous one. */
  % for loader in loaders:
  ${loads.put(loader, "stage")}
  % endfor
  barrier(CLK_LOCAL_MEM_FENCE);
  % for loader in loaders:
  ${loads.fetch(loader, f"first + {tiling.tile_depth}")}
  % endfor
  ${multiply("stage")}
}
% endif

const ${dtype.c_type} sums[${tiling.item_rows}][${tiling.item_columns}] = {
% for row in range(tiling.item_rows):
  {${", ".join(lane_of(f"sum{row}_{run}", lane, width) for run in range(column_runs) for lane in range(width))}},
% endfor
};
${unroll}
for (int j = 0; j < ${tiling.item_columns}; j += ${results.width}) {
  const index_t column = first_column + item_column + j / ${width} * ${tiling.group_columns * width} + j % ${width};
  ${columns.locate("column")}
  ${unroll}
  for (int i = 0; i < ${tiling.item_rows}; i++) {
    const index_t row = first_row + item_row + i / ${row_width} * ${tiling.group_rows * row_width} + i % ${row_width};
    if (row < row_count && column < column_count) {
      ${rows.locate("row")}
      ${results.write([f"sums[i][j + {lane}]" for lane in range(results.width)], tiles, rows, columns)}
    }
  }
}

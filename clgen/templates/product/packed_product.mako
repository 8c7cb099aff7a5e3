## One work-item computes a tile. For each block of the depth it packs the tile's rows once, and then one panel of
## columns after another, which stays in the nearest cache while all the rows pass it.
## Past the tile's edges the blocks hold stale values. They only reach results that are never stored.
<%namespace name="positions" file="tile_positions.mako"/>
<%namespace name="packing" file="packing.mako"/>
<%
  by_row, by_column = packers
  width, panel = blocking.vector_width, blocking.panel_columns
  vector = f"{dtype.c_type}{width}"
  staged = max(0 if by_row.along_depth else blocking.block_rows, blocking.block_depth if by_column.along_depth else 0)
%>
__local ${vector} down[${blocking.block_rows}][${blocking.block_depth // width}];
__local ${vector} across[${blocking.block_depth}][${blocking.register_vectors}];
__local ${vector} sums[${blocking.block_columns // panel}][${blocking.block_rows}][${blocking.register_vectors}];
% if staged:
${vector} staged[${width}][${staged // width}] = {{(${vector})(${dtype.zero})}};
% endif
${positions.locate_tile()}
const int height = min(tile_rows, (index_t)(row_count - first_row));
const int breadth = min(tile_columns, (index_t)(column_count - first_column));
% for packer, side, extent, capacity in zip(packers, ("row", "column"), ("height", "breadth"), (blocking.block_rows, blocking.block_columns)):
${packing.declare_table(packer, "outer", capacity)}
${packing.declare_table(packer, "depth", blocking.block_depth)}
${packing.fill_table(packer, "outer", f"first_{side}", extent)}
% endfor

/* What other kernels left here could be subnormal, which some processors multiply slowly. */
for (int at = 0; at < tile_rows * ${blocking.block_depth // width}; at++) ((__local ${vector} *)down)[at] = ${dtype.zero};
for (int at = 0; at < ${blocking.block_depth * blocking.register_vectors}; at++) ((__local ${vector} *)across)[at] = ${dtype.zero};
for (int panel = 0; panel * ${panel} < breadth; panel++) {
  for (int at = 0; at < tile_rows * ${blocking.register_vectors}; at++) ((__local ${vector} *)sums[panel])[at] = ${dtype.zero};
}

for (index_t first = depth_begin; first < depth_end; first += ${blocking.block_depth}) {
  const int steps = min((index_t)${blocking.block_depth}, (index_t)(depth_end - first));
% for packer in packers:
  ${packing.fill_table(packer, "depth", "first", "steps")}
% endfor
  ${packing.pack(by_row, "down", True, "0", "height", blocking.block_rows)}
  for (int panel = 0; panel * ${panel} < breadth; panel++) {
    const int panel_first = panel * ${panel}, panel_end = min(panel_first + ${panel}, breadth);
    ${packing.pack(by_column, "across", False, "panel_first", "panel_end", panel)}
    clgen_multiply_panel((__local const ${dtype.c_type} *)down, across[0], sums[panel][0], height, steps);
  }
}

/* A few rows at a time share the work of locating a column, and still write neighbouring memory. */
for (int band = 0; band < height; band += 8) {
  for (int j = 0; j < breadth; j += ${results.width}) {
    ${columns.locate("first_column + j")}
    #pragma unroll 1
    for (int i = band; i < min(band + 8, height); i++) {
      __local const ${dtype.c_type} *totals = (__local const ${dtype.c_type} *)sums[j / ${panel}][i] + j % ${panel};
      ${rows.locate("first_row + i")}
      ${results.write(vectors.lanes("totals", results.width), tiles, rows, columns)}
    }
  }
}

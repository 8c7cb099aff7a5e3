## A work-group takes tiles of keys through the queries, and keeps the keys' and values' gradients in registers.
## Keys are the tile's rows. Each split of the keys adds to a copy of the queries' gradient that is its own, and an
## element of that copy always belongs to the same work-item, so nothing is atomic.
<%namespace name="tiles" file="products.mako"/>
<%
  columns = tiling.item_columns
  slice_size = features * tiling.group_columns
  partial = f"*(__global {vector} *)&own[j * padded_size + i * {tiling.group_rows * tiling.vector_width}]"
%>
${tiles.begin()}
${views.locate("get_group_id(0)", order)}
const index_t first_feature = slice * ${slice_size};
const int item_feature = (down * ${tiling.patch[0]} + row_in_patch) * ${tiling.vector_width};

for (index_t first_key = split * ${tiling.tile_rows}; first_key < key_count; first_key += splits * ${tiling.tile_rows}) {
  const int rows_left = min(key_count - first_key, (index_t)${tiling.tile_rows});
  const index_t query_begin = ${f"first_key / {tiling.tile_columns} * {tiling.tile_columns}" if problem.causal else 0};
  ${tiles.zeros("key_sums", features)}
  ${tiles.zeros("value_sums", features)}

  for (index_t head = key_head * sharing; head < (key_head + 1) * sharing; head++) {
    ${tiles.fetch(scoring("query_begin").blocks("0"))}
    for (index_t first_query = query_begin; first_query < query_count; first_query += ${tiling.tile_columns}) {
      const int columns_left = min(query_count - first_query, (index_t)${tiling.tile_columns});
      const index_t first_at = ${views.row("first_query")};
  % if problem.causal:
      const int diagonal = min(first_query - first_key, (index_t)${tiling.tile_rows});
  % endif
      ${tiles.mask_and_dropout(tiling.tile_columns, tiling.tile_rows, tiling.pitch, 1)}
      ${tiles.zeros("scores", columns)}
      ${tiles.multiply(scoring("first_query"), "scores", (to_weights if problem.dropout else to_value).blocks("0"))}
  % if problem.slope is not None:
      ${vector} rates[${columns}][${tiling.runs}];
  % endif
      ${tiles.each(columns)} {
        const index_t at = first_at + min(item_column + j, columns_left - 1);
        ${vector} score = scores[j][i] * scale;
  % if problem.mask:
        score += ${tiles.weight()};
  % endif
  % if problem.expressions:
        ${tiles.modify("first_query + item_column + j", f"first_key + item_row + i * {tiling.run_step} + lane", "rates[j][i]")}
  % endif
        const int seen = item_column + j < columns_left ? ${"min(rows_left, diagonal + item_column + j + 1)" if problem.causal else "rows_left"} : 0;
        score = lanes < (${real})(seen - ${tiles.row()}) ? (score - peak[at]) - excess[at] : (${vector})${compute.lowest};
        ${tiles.weight()} = ${tiles.exp("score")};
      }
  % if not problem.dropout:
      ${tiles.multiply(to_value, "value_sums", to_weights.blocks("0"))}
  % endif

      ${tiles.zeros("slopes", columns)}
      ${tiles.multiply(to_weights, "slopes", (to_value if problem.dropout else to_key).blocks("0"))}
      ${tiles.each(columns)} {
        const ${real} mean = means[first_at + min(item_column + j, columns_left - 1)];
  % if problem.dropout:
        const ${vector} whole = ${tiles.weight()}, dropped_out = whole * ${tiles.keeps()};
        slopes[j][i] = dropped_out * slopes[j][i] * gain - whole * mean;
        ${tiles.weight()} = dropped_out;
  % elif problem.slope is not None:
        /* A hidden score's rate may be NaN. */
        ${tiles.weight()} *= ${tiles.weight()} == ${compute.zero} ? (${vector})${compute.zero} : (slopes[j][i] - mean) * rates[j][i];
  % else:
        ${tiles.weight()} *= slopes[j][i] - mean;
  % endif
      }
  % if problem.dropout:
      /* The values come second here, so that the weights before dropout need no registers. */
      ${tiles.multiply(to_value, "value_sums", to_key.blocks("0"))}
      ${tiles.each(columns)} ${tiles.weight()} = slopes[j][i];
  % endif
      ${tiles.multiply(to_key, "key_sums", to_query.blocks("0"))}

      __global ${real} *own = partials + (split * row_count + first_at + item_column) * padded_size + first_feature + item_feature;
      ${vector} query_sums[${columns}][${to_query.runs}];
      ${tiles.each(columns, to_query.runs)} {
        query_sums[j][i] = ${compute.zero};
        if (first_key >= splits * ${tiling.tile_rows} && item_column + j < columns_left) query_sums[j][i] = ${partial};
      }
      ${tiles.multiply(to_query, "query_sums", scoring(f"first_query + {tiling.tile_columns}").blocks("0"))}
      ${tiles.each(columns, to_query.runs)} {
        if (item_column + j < columns_left) ${partial} = query_sums[j][i];
      }
    }
  }
  ${tiles.write("key_gradient", "key_sums", "scale", "first_key", "key_count", "head_size")}
  ${tiles.write("value_gradient", "value_sums", "gain" if problem.dropout else compute.one, "first_key", "key_count", "value_size")}
}

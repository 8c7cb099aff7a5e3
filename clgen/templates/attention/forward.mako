## A work-group takes a tile of queries through the keys, and rescales its sums whenever a row's maximum grows.
## Queries are the tile's rows and lie along the vectors, so the softmax works on whole vectors.
<%namespace name="rows" file="rows.mako"/>
<%namespace name="tiles" file="products.mako"/>
<%
  runs, columns = tiling.runs, tiling.item_columns
  shared = f"*(__local {vector} *)&exchange[{{}} * {tiling.tile_rows} + item_row + i * {tiling.run_step}]".format
%>
__local ${real} exchange[${tiling.group_columns * tiling.tile_rows}] __attribute__((aligned(128)));
${tiles.begin()}
${views.locate("get_group_id(0)", order)}
/* Under a causal mask the last queries have the most work, so they start first. */
const index_t first_query = (${kernel.size("last_tile", order["tile"] - 1)} - tile) * ${tiling.tile_rows}, first_feature = slice * ${features * tiling.group_columns};
const index_t key_end = ${f"min(key_count, min(query_count, first_query + {tiling.tile_rows}))" if problem.causal else "key_count"};
const int rows_left = min(query_count - first_query, (index_t)${tiling.tile_rows});
${tiles.zeros("sums", features)}
${vector} largest[${runs}], total[${runs}];
${tiles.each(1)} {
  largest[i] = ${compute.lowest};
  total[i] = ${compute.zero};
}

${tiles.fetch(scoring("0").blocks("0"))}
for (index_t first_key = 0; first_key < key_end; first_key += ${tiling.tile_columns}) {
  const int columns_left = min(key_end - first_key, (index_t)${tiling.tile_columns});
  % if problem.causal:
  const int diagonal = min(first_query - first_key, (index_t)${tiling.tile_columns});
  % endif
  ${tiles.mask_and_dropout(tiling.tile_rows, tiling.tile_columns, 1, tiling.pitch)}
  ${tiles.zeros("scores", columns)}
  ${tiles.multiply(scoring("first_key"), "scores", mixing.blocks("0"))}

  ${vector} grown[${runs}];
  ${tiles.each(1)} grown[i] = largest[i];
  ${tiles.each(columns)} {
    ${vector} score = scores[j][i] * scale;
  % if problem.mask:
    score += ${tiles.weight()};
  % endif
  % if problem.expressions:
    ${tiles.modify(f"first_query + item_row + i * {tiling.run_step} + lane", "first_key + item_column + j")}
  % endif
  % if problem.causal:
    score = lanes < (${real})(item_column + j - ${tiles.row()} - diagonal) ? (${vector})${compute.lowest} : score;
  % endif
    scores[j][i] = item_column + j < columns_left ? score : (${vector})${compute.lowest};
    grown[i] = fmax(grown[i], scores[j][i]);
  }
  ${tiles.each(1)} ${shared("across")} = grown[i];
  barrier(CLK_LOCAL_MEM_FENCE);
  ${tiles.each(tiling.group_columns)} grown[i] = fmax(grown[i], ${shared("j")});

  ${vector} shift[${runs}], decay[${runs}];
  ${tiles.each(1)} {
    shift[i] = grown[i] == ${compute.lowest} ? (${vector})${compute.zero} : grown[i];
    decay[i] = ${tiles.exp("largest[i] - shift[i]")};
    largest[i] = grown[i];
    total[i] *= decay[i];
  }
  ${tiles.each(features)} sums[j][i] *= decay[i];
  ${tiles.each(columns)} {
    const ${vector} power = ${tiles.exp("scores[j][i] - shift[i]")};
    total[i] += power;
  % if problem.dropout:
    ${tiles.weight()} = power * ${tiles.keeps()};
  % else:
    ${tiles.weight()} = power;
  % endif
  }
  ${tiles.multiply(mixing, "sums", scoring(f"first_key + {tiling.tile_columns}").blocks("0"))}
}

${tiles.each(1)} {
  ${shared("across")} = total[i];
  total[i] = ${compute.zero};
}
barrier(CLK_LOCAL_MEM_FENCE);
${tiles.each(tiling.group_columns)} total[i] += ${shared("j")};
${vector} factors[${runs}];
${tiles.each(1)} {
  const index_t row = ${views.row("first_query")} + ${tiles.row()};
  ${rows.finish(f"slice == 0 && across == 0 && {capture(tiles.row)} + {{lane}} < rows_left", "largest[i]", "total[i]", vector, tiling.vector_width)}
  factors[i] = factor;
}
${tiles.write("output", "sums", "factors[i]", "first_query", "query_count", "value_size")}

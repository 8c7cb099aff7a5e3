## What the three kernels on fragments share. Each defines these macros, which count over the whole problem:
##   ROW_HEAD(r, s), ROW_POSITION(r, s)    a lane's row, or the last one if it lies beyond the edge
##   BLOCK_HEAD(block), BLOCK_START(block) the head and the first position of a block of columns
##   BLOCK_KIND(block)                     what mask_blocks.mako has found there
<%namespace name="ptx" file="../ptx.mako"/>

<%def name="begin()">
% if tiling.on_warpgroups:
${ptx.declare_local(tiling.local_bytes)}
% else:
__local uchar stages[${tiling.local_bytes}] __attribute__((aligned(128)));
% endif
${views.locate("get_group_id(0)", order)}
#define SEEN 1
#define BIASED 2
% if tiling.rows_are_keys:
#define SCORE_HEAD(r, e) BLOCK_HEAD(block)
#define QUERY(r, c, e) min(first_column + COLUMN(c, e), query_count - 1)
#define KEY(r, c, e) ROW_POSITION(r, SLOT(e))
#define KEPT(r, c, e) (stage[${tiling.dropout_start} + COLUMN(c, e) * (ROWS / 4) + ROW(r, SLOT(e)) / 4] >> ROW(r, SLOT(e)) % 4 & 1)
% else:
#define SCORE_HEAD(r, e) ROW_HEAD(r, SLOT(e))
#define QUERY(r, c, e) ROW_POSITION(r, SLOT(e))
#define KEY(r, c, e) (first_column + COLUMN(c, e))
#define KEPT(r, c, e) (stage[${tiling.dropout_start} + ROW(r, SLOT(e)) * (COLUMNS / 4) + (uint)COLUMN(c, e) / 4] >> (uint)COLUMN(c, e) % 4 & 1)
% endif
</%def>

<%def name="read_rows()">
% for operand, tile in tiling.compared.items():
${operand}_rows_t ${operand}_rows;
${operand}_rows.feature_step = ${operand}_stride3;
${operand}_rows.features = ${tile.size};
EACH_ROW ${operand}_rows.row[r][s] = AT(${operand}, ROW_HEAD(r, s), ROW_POSITION(r, s));
  % if tiling.keeps_rows:
EACH(r, DOWN) EACH(k, ${tile.features // 16}) ${operand}_rows.kept[r][k] = clgen_read_${operand}(&${operand}_rows, r, k);
  % endif
% endfor
</%def>

<%def name="fill(target, block)">
__local uchar *const target = ${target};
const index_t start = BLOCK_START(${block});
const int positions = min(column_count - start, (index_t)COLUMNS);
% for tile in tiling.tiles:
<% first = f"slice * {tile.features}" if tile.is_sliced else "0" %>\
clgen_fill_${tile.name}(target, AT(${tile.operand}, BLOCK_HEAD(${block}), start) + ${first} * ${tile.operand}_stride3, ${tile.operand}_stride2, ${tile.operand}_stride3, positions, ${tile.size} - ${first});
% endfor
% if tiling.rows_are_keys:
for (int y = get_local_id(0); y < COLUMNS; y += GROUP_SIZE) {
  const index_t row = (batch * head_count + BLOCK_HEAD(${block})) * query_count + start + min(y, positions - 1);
  clgen_copy_16(target + ${tiling.statistics_start} + y * 16, statistics + 4 * row, true);
}
% endif
% if problem.dropout:
<% first_query, first_key, keys = ("start", "first_row", "ROWS") if tiling.rows_are_keys else ("first_row", "start", "COLUMNS") %>\
/* A byte for each block of four random words. */
#pragma unroll 2
for (uint first = 0; first < ROWS * COLUMNS / 4; first += GROUP_SIZE) {
  const uint at = first + get_local_id(0);
  % if tiling.rows_are_keys:
  const index_t head = BLOCK_HEAD(${block});
  % endif
  const ulong words = ${views.dropout_block(f"{first_query} + at / ({keys} / 4)", f"{first_key} + at % ({keys} / 4) * 4")};
  target[${tiling.dropout_start} + at] = ${" | ".join(f"({views.is_kept('words', word)}) << {word}" for word in range(4))};
}
% endif
END_COPIES();
</%def>

<%def name="skip_hidden(block)">
% if has_kinds:
while (${block} < end_block && !(BLOCK_KIND(${block}) & SEEN)) ${block}++;
% endif
</%def>

## The body sees `stage`, `block` and `first_column`. With two stages, the next block arrives meanwhile.
<%def name="each_block()">
index_t block = first_block;
${skip_hidden("block")}
% if tiling.stages == 2:
if (block < end_block) {
  ${fill("stages", "block")}
}
% endif
#pragma unroll 1
for (uint turn = 0; block < end_block; turn ^= ${tiling.stages - 1}) {
  __local const uchar *const stage = stages + turn * STAGE_BYTES;
  const index_t first_column = BLOCK_START(block);
  index_t following = block + 1;
  ${skip_hidden("following")}
% if tiling.stages == 2:
  AWAIT_COPIES(0);
  PUBLISH();
  barrier(CLK_LOCAL_MEM_FENCE);
  if (following < end_block) {
    ${fill("stages + (turn ^ 1) * STAGE_BYTES", "following")}
  }
% else:
  barrier(CLK_LOCAL_MEM_FENCE);
  ${fill("stages", "block")}
  AWAIT_COPIES(0);
  barrier(CLK_LOCAL_MEM_FENCE);
% endif
  ${caller.body()}
  block = following;
}
</%def>

## Adds the mask to `scores`, which are scaled unless it is boolean, and hides those beyond an edge or the diagonal.
<%def name="hide()">
% if problem.mask:
if (${"BLOCK_KIND(block) & BIASED" if has_kinds else "true"}) {
  EACH_SUM(ACROSS) scores[r][c][e] += ${views.bias_at("AT(mask, SCORE_HEAD(r, e), QUERY(r, c, e)) + min(KEY(r, c, e), key_count - 1) * mask_stride3")};
}
% endif
% if problem.score is not None:
<% slope = problem.slope if problem.direction == "backward" else None %>\
  % if slope is not None:
float rates[DOWN][ACROSS][SUMS];
  % endif
EACH_SUM(ACROSS) ${views.assign("SCORE_HEAD(r, e)", "QUERY(r, c, e)", "KEY(r, c, e)", "scores[r][c][e]", **{"scores[r][c][e]": problem.score, "rates[r][c][e]": slope})}
% endif
% if problem.seen is not None:
if (${"BLOCK_KIND(block) & BIASED" if has_kinds else "true"}) EACH_SUM(ACROSS) {
  bool seen;
  ${views.assign("SCORE_HEAD(r, e)", "QUERY(r, c, e)", "KEY(r, c, e)", seen=problem.seen)}
  if (!seen) scores[r][c][e] = HIDDEN;
}
% endif
<% crosses = "first_row + ROWS - 1 > first_column" if tiling.rows_are_keys else "first_column + COLUMNS - 1 > first_query" %>\
if (first_column + COLUMNS > column_count${f" || {crosses}" * problem.causal}) {
  EACH_SUM(ACROSS) {
    if (first_column + COLUMN(c, e) >= column_count${" || KEY(r, c, e) > QUERY(r, c, e)" * problem.causal}) scores[r][c][e] = HIDDEN;
  }
}
</%def>

## Takes a slope on from the score to the product. A hidden score's rate may be NaN.
<%def name="through_score()">
% if problem.slope is not None:
if (weight != 0) slopes[r][c][e] *= rates[r][c][e];
% endif
</%def>

## Inside EACH_ROW: writes the row's `sums` times `factor` to this group's slice of an operand's features.
<%def name="write(operand, sums, tile, factor)">
<% run = unit.sums.run if is_vector(operand) else 1 %>\
EACH(c, ${tile.features // 16}) EACH(at, SUMS / ${run}) {
  const int e = at * ${run}, feature = slice * ${tile.features} + COLUMN(c, e);
  if (SLOT(e) == s && feature < ${tile.size}) {
    ${vectors.store(dtype, f"AT({operand}, ROW_HEAD(r, s), ROW_POSITION(r, s)) + feature" + f" * {operand}_stride3" * (run == 1), [f"{sums}[r][c][e + {at}] * {factor}" for at in range(run)])}
  }
}
</%def>

## For the two kernels whose rows are queries. Packed rows run through the heads that share their keys.
<%def name="rows_of_queries()">
/* Under a causal mask the last queries have the most work, so they start first. */
const index_t first_row = (${kernel.size("last_tile", order["tile"] - 1)} - tile) * ROWS, column_count = key_count;
% if "head" in order:
const index_t rows = query_count, first_query = first_row, query_end = min(first_row + ROWS, rows);
#define ROW_HEAD(r, s) head
#define ROW_POSITION(r, s) min(first_row + ROW(r, s), rows - 1)
% else:
const index_t rows = query_count * sharing, first_query = 0, query_end = query_count;
#define ROW_HEAD(r, s) (key_head * sharing + min(first_row + ROW(r, s), rows - 1) % sharing)
#define ROW_POSITION(r, s) (min(first_row + ROW(r, s), rows - 1) / sharing)
% endif
#define LEADS_ROW (slice + SUM_INNER(LANE, 0) == 0)
#define ROW_NUMBER(r, s) ((batch * head_count + ROW_HEAD(r, s)) * query_count + ROW_POSITION(r, s))
#define BLOCK_HEAD(block) key_head
#define BLOCK_START(block) ((block) * COLUMNS)
#define BLOCK_KIND(block) ((__global const uint *)kinds)[batch * kinds_stride0 + head * kinds_stride1 + first_row / ROWS * kinds_stride2 + (block) * kinds_stride3]
const index_t block_count = (${"min(key_count, query_end)" if problem.causal else "key_count"} + COLUMNS - 1) / COLUMNS;
</%def>

## The keys' and values' gradients: each warp takes its keys through the queries of every head that shares them.
<%namespace name="steps" file="fragment_steps.mako"/>
${steps.begin()}
const index_t first_row = tile * ROWS, column_count = query_count;
/* Under a causal mask, the queries before the first key see none of these. */
const index_t unseen = ${"first_row / COLUMNS" if problem.causal else 0}, blocks_each = (query_count + COLUMNS - 1) / COLUMNS - unseen;
const index_t first_block = 0, end_block = blocks_each * sharing;
#define ROW_HEAD(r, s) key_head
#define ROW_POSITION(r, s) min(first_row + ROW(r, s), key_count - 1)
#define BLOCK_QUOTIENT(block) ${kernel.divide("block", "sharing", sharing)}
#define BLOCK_HEAD(block) (key_head * sharing + (block) - BLOCK_QUOTIENT(block) * sharing)
#define BLOCK_START(block) ((unseen + BLOCK_QUOTIENT(block)) * COLUMNS)
#define BLOCK_KIND(block) ((__global const uint *)kinds)[batch * kinds_stride0 + BLOCK_HEAD(block) * kinds_stride1 + BLOCK_START(block) / COLUMNS * kinds_stride2 + tile * kinds_stride3]
${steps.read_rows()}
float key_sums[DOWN][QUERY_ACROSS][SUMS], value_sums[DOWN][GRADIENT_ACROSS][SUMS];
EACH_SUM(QUERY_ACROSS) key_sums[r][c][e] = ${compute.zero};
EACH_SUM(GRADIENT_ACROSS) value_sums[r][c][e] = ${compute.zero};

<%steps:each_block>
float scores[DOWN][ACROSS][SUMS], slopes[DOWN][ACROSS][SUMS];
clgen_compare_key(scores, &key_rows, stage);
clgen_compare_value(slopes, &value_rows, stage);
AWAIT_SUMS(scores, ACROSS);
AWAIT_SUMS(slopes, ACROSS);
EACH_SUM(ACROSS) scores[r][c][e] *= scale;
${steps.hide()}
EACH_SUM(ACROSS) {
  const float4 known = ((__local const float4 *)(stage + ${tiling.statistics_start}))[COLUMN(c, e)];
  const float largest = known.s0, logarithm = known.s1, mean = known.s2;
  const float weight = clgen_exp2(fma(scores[r][c][e] - largest, LOG2_E, -logarithm));
% if problem.dropout:
  slopes[r][c][e] *= KEPT(r, c, e) ? gain : ${compute.zero};
% endif
  slopes[r][c][e] = weight * (slopes[r][c][e] - mean);
  ${steps.through_score()}
  scores[r][c][e] = ${f"KEPT(r, c, e) ? weight : {compute.zero}" if problem.dropout else "weight"};
}
clgen_mix_gradient(value_sums, scores, stage);
clgen_mix_query(key_sums, slopes, stage);
AWAIT_SUMS(value_sums, GRADIENT_ACROSS);
AWAIT_SUMS(key_sums, QUERY_ACROSS);
</%steps:each_block>

EACH_ROW if (first_row + ROW(r, s) < key_count) {
  ${steps.write("key_gradient", "key_sums", tiling.mixed["query"], "scale")}
  ${steps.write("value_gradient", "value_sums", tiling.mixed["gradient"], "gain" if problem.dropout else compute.one)}
}

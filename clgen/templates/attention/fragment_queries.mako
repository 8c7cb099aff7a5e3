## The queries' gradient: each warp takes its queries through the keys, and computes their weights again.
## It also leaves what fragment_keys.mako must know of each query. Two kernels cost two more products than one would,
## but no group adds to another's sums, so nothing is atomic and results repeat.
<%namespace name="steps" file="fragment_steps.mako"/>
<% run = unit.sums.run if is_vector("output") and is_vector("gradient") else 1 %>
${steps.begin()}
${steps.rows_of_queries()}
const index_t first_block = 0, end_block = block_count;

/* The mean of the weights' gradients under the weights is the output times its gradient. */
float peaks[DOWN][SLOTS], excesses[DOWN][SLOTS], means[DOWN][SLOTS];
EACH_ROW means[r][s] = ${compute.zero};
#pragma unroll 2
for (int c = 0; c < ${tiling.compared["gradient"].features // 16}; c++) EACH(r, DOWN) EACH(at, SUMS / ${run}) {
  const int e = at * ${run}, s = SLOT(e);
  if (COLUMN(c, e) < value_size) {
    float values[${run}], slopes[${run}];
% for operand, target in (("output", "values"), ("gradient", "slopes")):
    ${vectors.load(dtype, f"AT({operand}, head, ROW_POSITION(r, s)) + COLUMN(c, e) * {operand}_stride3", vectors.lanes(target, run))}
% endfor
    EACH(i, ${run}) means[r][s] += values[i] * slopes[i];
  }
}
EACH_ROW {
  means[r][s] = clgen_total_of_row(means[r][s]);
  peaks[r][s] = peak[ROW_NUMBER(r, s)];
  excesses[r][s] = excess[ROW_NUMBER(r, s)] * LOG2_E;
  if (LEADS_ROW && first_row + ROW(r, s) < rows) {
    ((__global float4 *)statistics)[ROW_NUMBER(r, s)] = (float4)(peaks[r][s], excesses[r][s], means[r][s], ${compute.zero});
  }
}

${steps.read_rows()}
float sums[DOWN][KEY_ACROSS][SUMS];
EACH_SUM(KEY_ACROSS) sums[r][c][e] = ${compute.zero};
<%steps:each_block>
float scores[DOWN][ACROSS][SUMS], slopes[DOWN][ACROSS][SUMS];
clgen_compare_query(scores, &query_rows, stage);
clgen_compare_gradient(slopes, &gradient_rows, stage);
AWAIT_SUMS(scores, ACROSS);
AWAIT_SUMS(slopes, ACROSS);
EACH_SUM(ACROSS) scores[r][c][e] *= scale;
${steps.hide()}
EACH_SUM(ACROSS) {
  const float weight = clgen_exp2(fma(scores[r][c][e] - peaks[r][SLOT(e)], LOG2_E, -excesses[r][SLOT(e)]));
% if problem.dropout:
  slopes[r][c][e] *= KEPT(r, c, e) ? gain : ${compute.zero};
% endif
  slopes[r][c][e] = weight * (slopes[r][c][e] - means[r][SLOT(e)]);
  ${steps.through_score()}
}
clgen_mix_key(sums, slopes, stage);
AWAIT_SUMS(sums, KEY_ACROSS);
</%steps:each_block>

EACH_ROW if (first_row + ROW(r, s) < rows) {
  ${steps.write("query_gradient", "sums", tiling.mixed["key"], "scale")}
}

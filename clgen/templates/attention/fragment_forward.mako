## Each warp takes its queries through the keys. Scores, weights and sums never leave its registers, and the sums are
## rescaled whenever a row's maximum grows.
<%namespace name="steps" file="fragment_steps.mako"/>
<%namespace name="statistics" file="rows.mako"/>
${steps.begin()}
${steps.rows_of_queries()}
const index_t first_block = split * split_blocks, end_block = min(first_block + split_blocks, block_count);
${steps.read_rows()}
/* A positive scale keeps the scores' order, so unless a mask adds to them it can wait and join the exponent's factor. */
const bool scales_late = ${"false" if problem.score is not None or (problem.mask and problem.mask.dtype.is_inexact) else "scale > 0"};
const float late_scale = scales_late ? scale : ${compute.one}, to_power = late_scale * LOG2_E;
float sums[DOWN][VALUE_ACROSS][SUMS], peaks[DOWN][SLOTS], totals[DOWN][SLOTS];
EACH_SUM(VALUE_ACROSS) sums[r][c][e] = ${compute.zero};
EACH_ROW {
  peaks[r][s] = HIDDEN;
  totals[r][s] = ${compute.zero};
}

<%steps:each_block>
float scores[DOWN][ACROSS][SUMS], grown[DOWN][SLOTS], shift[DOWN][SLOTS], decay[DOWN][SLOTS];
clgen_compare_query(scores, &query_rows, stage);
AWAIT_SUMS(scores, ACROSS);
if (!scales_late) EACH_SUM(ACROSS) scores[r][c][e] *= scale;
${steps.hide()}

EACH_ROW grown[r][s] = peaks[r][s];
EACH_SUM(ACROSS) grown[r][SLOT(e)] = fmax(grown[r][SLOT(e)], scores[r][c][e]);
EACH_ROW {
  const float largest = clgen_largest_of_row(grown[r][s]);
  shift[r][s] = largest == HIDDEN ? ${compute.zero} : largest;
  decay[r][s] = clgen_exp2((peaks[r][s] - shift[r][s]) * to_power);
  peaks[r][s] = largest;
  totals[r][s] *= decay[r][s];
}
EACH_SUM(VALUE_ACROSS) sums[r][c][e] *= decay[r][SLOT(e)];
EACH_SUM(ACROSS) {
  const float power = clgen_exp2((scores[r][c][e] - shift[r][SLOT(e)]) * to_power);
  totals[r][SLOT(e)] += power;
  scores[r][c][e] = ${f"KEPT(r, c, e) ? power : {compute.zero}" if problem.dropout else "power"};
}
clgen_mix_value(sums, scores, stage);
AWAIT_SUMS(sums, VALUE_ACROSS);
</%steps:each_block>

EACH_ROW totals[r][s] = clgen_total_of_row(totals[r][s]);
EACH_ROW if (first_row + ROW(r, s) < rows) {
  const index_t row = ROW_NUMBER(r, s);
  const float largest = peaks[r][s] * late_scale, total = totals[r][s];
% if is_split:
  ${statistics.keep_span("LEADS_ROW")}
  EACH(c, VALUE_ACROSS) EACH(e, SUMS) {
    const int feature = slice * VALUE_ACROSS * FRAGMENT_COLUMNS + COLUMN(c, e);
    if (SLOT(e) == s && feature < value_size) own[feature] = sums[r][c][e];
  }
% else:
  ${statistics.finish("LEADS_ROW")}
  ${steps.write("output", "sums", tiling.mixed["value"], "factor")}
% endif
}

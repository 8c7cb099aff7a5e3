## Turns the product in the variable `score` into the score, and declares its `slope` if that is wanted.
<%def name="modify(head, query, key, with_slope=False)">
% if problem.seen is not None:
bool seen;
% endif
% if with_slope and problem.slope is not None:
${real} slope;
% endif
${views.assign(head, query, key, "score", seen=problem.seen, score=problem.score, slope=problem.slope if with_slope else None)}
% if problem.seen is not None:
if (!seen) score = ${compute.lowest};
% endif
</%def>

## From a row's `largest` score and its `total` of powers: the output's `factor`, and the row's statistics.
<%def name="finish(writes)">
/* A query that sees no key gives zeros. */
const ${real} divisor = total == 0 ? ${compute.one} : total;
const ${real} factor = ${"gain" if problem.dropout else compute.one} / divisor;
if (${writes}) {
  peak[row] = total == 0 ? ${compute.zero} : largest;
  excess[row] = log(divisor);
  logsumexp[row] = ${f"total == 0 ? {compute.lowest} : " * bool(problem.expressions)}peak[row] + excess[row];
}
</%def>

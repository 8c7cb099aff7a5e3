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

## From a row's `largest` score and its `total` of powers: the output's `factor`, and the statistics of `row`.
## For a vector of the type `kind`, with `width` rows, `writes` is a condition on `{lane}`.
<%def name="finish(writes, largest='largest', total='total', kind=None, width=1)">
<% kind = kind or real %>\
/* A query that sees no key gives zeros. */
const ${kind} divisor = ${total} == 0 ? (${kind})${compute.one} : ${total};
const ${kind} factor = ${"gain" if problem.dropout else compute.one} / divisor;
const ${kind} own_peak = ${total} == 0 ? (${kind})${compute.zero} : ${largest}, own_excess = log(divisor);
const ${kind} own_logsumexp = ${f"{total} == 0 ? ({kind}){compute.lowest} : " * bool(problem.expressions)}own_peak + own_excess;
% for lane in range(width):
if (${writes.format(lane=lane)}) {
  % for name in ("peak", "excess", "logsumexp"):
  ${name}[row + ${lane}] = own_${name}${f".s{lane:x}" * (kind != real)};
  % endfor
}
% endfor
</%def>

## Where the keys are split, in place of `finish`: declares the span's `own` sums, and keeps the rest for merge_spans.mako.
<%def name="keep_span(writes)">
__global ${real} *const own = partials + (row * splits + split) * (value_size + 2);
if (${writes}) {
  own[value_size] = largest;
  own[value_size + 1] = total;
}
</%def>

## The groups stride over the terms. With a reduction, each group then sums its losses and its weights.
<%namespace name="loops" file="/loops.mako"/>
<% T, sums = dtype.c_type, problem.reduction != "none" %>
${T} loss_sum = ${dtype.zero}, weight_sum = ${dtype.zero};
for (index_t position = get_global_id(0); position < term_count; position += (index_t)get_global_size(0)) {
% if is_first:
  ${walk.locate("position")}
  const long target = targets[${walk.offset("targets")}];
  ${T} term = ${dtype.zero};
  if (target != ${kernel.constant("ignored", problem.ignored, int64)}) {
    if ((ulong)target < (ulong)${kernel.size("class_count", problem.scores.shape[0])}) {
  % if problem.weights:
      const ${T} weight = ${dtype.load("weights", f"(index_t)target * {kernel.size('weights_stride', problem.weights.strides[0])}")};
  % else:
      const ${T} weight = ${dtype.one};
  % endif
      const index_t score_at = (index_t)target * ${kernel.size("class_stride", problem.scores.strides[0])} + ${walk.offset("scores")};
      term = -weight * ${dtype.load("scores", "score_at")};
      weight_sum += weight;
    } else {
      ${kernel.fault(problem.operator + ": a target is out of bounds for {} classes", problem.scores.shape[0])}
    }
  }
  % if sums:
  loss_sum += term;
  % else:
  ${dtype.store("loss", walk.offset("loss"), "term")}
  % endif
% else:
  loss_sum += earlier[2 * position];
  weight_sum += earlier[2 * position + 1];
% endif
}

% if sums:
__local ${T} losses[${group_size}], totals[${group_size}];
const int own = get_local_id(0);
losses[own] = loss_sum;
totals[own] = weight_sum;
<%loops:tree item="own">
  losses[own] += losses[own + distance];
  totals[own] += totals[own + distance];
</%loops:tree>
if (own == 0) {
  % if is_last:
  ${dtype.store("loss", "0", f"{kernel.size('is_mean', int(problem.reduction == 'mean'))} ? losses[0] / totals[0] : losses[0]")}
  ${dtype.store("total_weight", "0", "totals[0]")}
  % else:
  partials[2 * get_group_id(0)] = losses[0];
  partials[2 * get_group_id(0) + 1] = totals[0];
  % endif
}
% else:
## A single target's weight is reported even without a reduction, as torch does.
if (get_global_id(0) == 0) ${dtype.store("total_weight", "0", dtype.zero if problem.targets.shape else "weight_sum")}
% endif

## A work-group takes one sequence through time. `recent` holds its last two rows, in global memory so that targets
## may have any length. The reverse pass is the same recursion, with time and states counted from their ends.
<%
  dtype = problem.scores.dtype
  T, never = dtype.c_type, dtype.lowest
  (steps, _, classes), strides = problem.scores.shape, problem.scores.strides
  kernel.size("reverse", problem.reverse)
  kernel.size("blank", problem.blank)
%>
<%def name="log_sum(name, first, second, third)">
<% dtype = problem.scores.dtype %>
const ${dtype.c_type} largest = fmax(fmax(${first}, ${second}), ${third}), shift = largest == ${dtype.lowest} ? 0 : largest;
const ${dtype.c_type} ${name} = log(exp(${first} - shift) + exp(${second} - shift) + exp(${third} - shift)) + shift;
</%def>
const index_t sequence = get_group_id(0);
const index_t most_states = 2 * ${kernel.size("longest", problem.longest)} + 1;
const index_t steps = clamp(lengths[2 * sequence], 0L, (long)${kernel.size("most_steps", steps)});
const index_t states = 2 * clamp(lengths[2 * sequence + 1], 0L, (long)longest) + 1;
scores += sequence * ${kernel.size("sequence_stride", strides[1])};
targets += sequence * longest;
lattice += sequence * most_steps * most_states;
recent += 2 * sequence * most_states;

for (index_t state = get_local_id(0); state < states; state += ${group_size}) recent[state] = state ? ${never} : ${dtype.zero};
barrier(CLK_GLOBAL_MEM_FENCE);

## Every group makes the same number of turns, in which it also fills what lies beyond its lengths.
for (index_t turn = 0; turn < most_steps; turn++) {
  __global const ${T} *before = recent + (turn & 1) * most_states;
  for (index_t state = get_local_id(0); state < most_states; state += ${group_size}) {
    const index_t time = reverse && turn < steps ? steps - 1 - turn : turn;
    const index_t place = reverse && state < states ? states - 1 - state : state;
    ${T} stored = ${never};
    if (turn < steps && state < states) {
      long label = state & 1 ? targets[place / 2] : blank;
      const bool skips = (state & 1) && state > 1 && label != targets[place / 2 + (reverse ? 1 : -1)];
      if ((ulong)label >= (ulong)${kernel.size("class_count", classes)}) {
        ${kernel.fault("ctc_loss: a target is out of bounds for {} classes", classes)}
        label = blank;
      }
      const ${T} stay = before[state], advance = state ? before[state - 1] : ${never}, skip = skips ? before[state - 2] : ${never};
      ${log_sum("arriving", "stay", "advance", "skip")}
      const ${T} paths = arriving + ${dtype.load("scores", f"time * {kernel.size('time_stride', strides[0])} + (index_t)label * {kernel.size('class_stride', strides[2])}")};
      recent[(~turn & 1) * most_states + state] = paths;
      stored = reverse ? arriving : paths;
    }
    lattice[time * most_states + place] = stored;
  }
  barrier(CLK_GLOBAL_MEM_FENCE);
}

if (get_local_id(0) == 0) {
  __global const ${T} *last = recent + (steps & 1) * most_states;
  const ${T} on_blank = last[states - 1], on_target = states > 1 ? last[states - 2] : ${never};
  ${log_sum("likelihood", "on_blank", "on_target", never)}
  losses[sequence] = -likelihood;
}

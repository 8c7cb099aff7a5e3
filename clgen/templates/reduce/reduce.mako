## A team of work-items reduces one split of the range for `results` neighbouring outputs. Its members take turns
## at vectors of `width` elements, and load `items` of them before using any. Each lane keeps a state of its own.
## A vector lies along the outputs (results == width), or along the range, and then its lanes are folded at the end.
<%namespace file="/loops.mako" import="each"/>
<%namespace name="state" file="state.mako"/>
<%def name="absorb_batch(items)">\
% for view in sources:
${view.dtype.c_type} ${view.name}_lanes[${items}][${width}];
% endfor
${each("item", items)} {
  ${reduced.locate("position + item * team_size")}
% for view in sources:
  const index_t ${view.name}_at = ${view.name}_start + ${reduced.offset(view.name)};
  ${view.read(f"{view.name}_at", vectors.lanes(f"{view.name}_lanes[item]", width))}
% endfor
}
${each("lane", width)} {
  ${state.declare("batch{}[%d]" % items)}\
  ${each("item", items)} \
${state.assign("batch{}[item]", single, {view.name: f"{view.name}_lanes[item][lane]" for view in sources})}
  ${state.fold("batch", items)}\
  ${state.absorb("subtotal{}[lane]", "batch{}[0]")}
}\
</%def>
const int own = get_local_id(0);
% if cooperates:
${state.declare("shared{}[%d][%d]" % (results, group_size), "__local")}\
const int member = (own >> member_shift) & (team_size - 1);
const index_t team = (index_t)get_group_id(0) * teams_per_group + ((own >> team_shift) & (teams_per_group - 1));
% else:
const int member = 0, team_size = 1;
const index_t team = (index_t)get_group_id(0) * ${group_size} + own;
% endif
const bool has_work = team < team_count;
const index_t split = has_work ? ${split_of_team} : 0;
const index_t output = has_work ? team - split * output_count : 0;
${kept.locate("output")}
% for view in sources:
const index_t ${view.name}_start = ${kept.offset(view.name)};
% endfor

${state.declare("total{}[%d]" % width)}\
${each("lane", width)} {
  ${state.clear("total{}[lane]")}\
}

/* Subtotals keep every chain of roundings short. */
const index_t end = has_work ? min(step_count, (split + 1) * steps_per_split) : 0;
index_t position = split * steps_per_split + member;
while (position < end) {
  ${state.declare("subtotal{}[%d]" % width)}\
  ${each("lane", width)} {
    ${state.clear("subtotal{}[lane]")}\
  }
  const index_t stop = min(end, position + ${chain * items} * team_size);
% if items > 1:
  for (; position + ${items - 1} * team_size < stop; position += ${items} * team_size) {
    ${absorb_batch(items)}
  }
% endif
  for (; position < stop; position += team_size) {
    ${absorb_batch(1)}
  }
  ${each("lane", width)} ${state.absorb("total{}[lane]", "subtotal{}[lane]")}
}
${state.fold("total", width // results)}\
% if row_length:

/* The elements after the last whole vector. */
for (index_t at = step_count * ${width} + member; has_work && split == 0 && at < ${row_length}; at += team_size) {
  ${state.declare("leftover{}")}\
  ${state.assign("leftover{}", single, {view.name: view.value(view.lane_offset(f"{view.name}_start", "at")) for view in sources})}
  ${state.absorb("total{}[0]", "leftover{}")}
}
% endif
% if cooperates:

/* The upper half of the team hands its states to the lower half, until one member is left. */
for (int reach = team_size >> 1; reach > 0; reach >>= 1) {
% if sub_group > 1:
  if (reach << member_shift < ${sub_group}) {
    ${each("lane", results)} {
  % for field, dtype in enumerate(accumulator.fields):
      const ${dtype.c_type} other${field} = clgen_swap_${dtype.c_type}(total${field}[lane], reach << member_shift);
  % endfor
      ${state.absorb("total{}[lane]", "other{}")}
    }
    continue;
  }
% endif
  if (member >= reach && member < 2 * reach) {
    ${each("lane", results)} {
      ${state.copy("shared{}[lane][own]", "total{}[lane]")}\
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  if (member < reach) {
    ${each("lane", results)} ${state.absorb("total{}[lane]", "shared{}[lane][own + (reach << member_shift)]")}
  }
}
% endif

if (has_work && member == 0) {
  ${each("lane", results)} {
% if partials:
    const index_t at = (output * ${results} + lane) * partial_output_stride + split * partial_split_stride;
    ${state.copy("partial{}[at]", "total{}[lane]")}\
% else:
<%
    def place(view):
        return view.lane_offset(kept.offset(view.name), "lane")

    finished = generate(accumulator.results, accumulator.leaves("total{}[lane]") | divisors, "result")
    leaves = {f"accumulated{number}": value for number, value in enumerate(finished.values)}
    code = generate(epilogues, leaves | {view.name: view.value(place(view)) for view in late_sources})
%>\
    ${finished.statements}
    ${code.statements}
  % for view, epilogue, value in zip(outputs, epilogues, code.values):
    ${view.dtype.store(view.name, place(view), view.dtype.cast(value, epilogue.dtype))}
  % endfor
% endif
  }
}

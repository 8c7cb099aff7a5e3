## Each store has a range of the work-groups. A work-item takes in turn all the positions that can meet at its element.
<%namespace file="/index/shared.mako" import="read_indices, refuse_invalid"/>\
const index_t group = get_group_id(0);
% for part in parts:
<% store, name = part.store, part.name %>
${"else " if loop.index else ""}if (group < ${kernel.size(f"{name}_end_group", part.end_group)}) {
  const index_t position = (group - ${f"{parts[loop.index - 1].name}_end_group" if loop.index else 0}) * ${group_size} + (index_t)get_local_id(0);
  if (position < ${kernel.size(f"{name}_count", part.count)}) {
    ${part.walk.locate("position")}
  % if part.step_count > 1:
    for (index_t turn = 0; turn < ${kernel.size(f"{name}_turns", part.step_count)}; turn++) {
    ${part.steps.locate("turn")}
  % endif
    ${read_indices(store.indexed, part.offset, f"{name}_")}\
<% code, dtype = generate([store.value], part.leaves()), store.table.dtype %>
    ${code.statements}
    const ${dtype.c_type} value = ${dtype.cast(code.values[0], store.value.dtype)};
    if (valid) {
      ${dtype.store(f"{name}_table", "table_at", "value")}
    }
  % if store.indices:
    ${refuse_invalid(store.indexed, store.operator, f"{name}_")}\
  % endif
  % if part.step_count > 1:
    }
  % endif
  }
}
% endfor

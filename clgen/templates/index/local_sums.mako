## A work-group sums its share of the positions in its own copy of a small table, and then adds that to the real one.
<%namespace file="shared.mako" import="*"/>
<% nothing = "0" if dtype.is_integer else "-0.0f" %>
__local ${dtype.c_type} sums[${capacity}];
for (int at = get_local_id(0); at < ${kernel.size("table_span", problem.table.span)}; at += ${group_size}) sums[at] = ${nothing};
barrier(CLK_LOCAL_MEM_FENCE);

const index_t first = (index_t)get_group_id(0) * ${kernel.size("share", share)}, end = first + min(share, vector_count - first);
for (index_t position = first + get_local_id(0); position < end; position += ${group_size}) {
  ${walk.locate("position")}
  ${look_up(problem.indexed, problem.operator, walk.offset, problem.skipped)}
  if (valid) {
    ${dtype.c_type} value[1];
% if source:
    const index_t source_at = ${walk.offset("source")};
% endif
    ${read_source("source_at", "value")}
    ${dtype.function("local_add")}(sums + table_at, value[0]);
  }
}
barrier(CLK_LOCAL_MEM_FENCE);

for (int at = get_local_id(0); at < table_span; at += ${group_size}) {
  if (as_uint(sums[at]) != as_uint(${nothing})) ${dtype.function("atomic_add")}(table + at, sums[at]);
}

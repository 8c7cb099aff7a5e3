## Reads the indices, and declares `valid` and `table_at`. `offset` gives a view's offset at the current position.
## `prefix` starts the names of the parameters, in a kernel that has several tables.
## An index may be an `int`, so it is not compared with a constant: see `widen` in functions/indexing.mako.
<%def name="read_indices(indexed, offset, prefix='')">\
bool valid = true;
index_t table_at = ${offset("table")};
% for name, jump in zip(indexed.index_names, indexed.jumps):
const long ${name}_given = ${prefix}${name}[${offset(name)}];
const long ${name}_value = ${name}_given + (${name}_given >> 63 & ${kernel.size(f"{prefix}{name}_wrap", jump.size if indexed.wraps else 0)});
valid &= (ulong)${name}_value < (ulong)${kernel.size(f"{prefix}{name}_limit", jump.size)};
table_at += (valid ? (index_t)${name}_value : 0) * ${kernel.size(f"{prefix}{name}_jump", jump.stride("table"))};
% endfor
</%def>

<%def name="refuse_invalid(indexed, operator, prefix='')">\
if (!valid) ${kernel.fault(operator + ": an index is out of range for size {}", *indexed.sizes, name=f"{prefix}fault")}
</%def>

## Both of those. A position whose first index is `skipped` is not valid either, but raises nothing.
<%def name="look_up(indexed, operator, offset, skipped=None)">
<% from clgen.ir.dtypes import int64 %>
${read_indices(indexed, offset)}\
% if skipped is not None:
if (index0_given == ${kernel.constant("skipped", skipped, int64)}) valid = false;
else
% endif
${refuse_invalid(indexed, operator)}\
</%def>

## Fills the array `target` with what a position scatters.
<%def name="read_source(offset, target)">
% if source:
${source.read(offset, vectors.lanes(target, width))}
% endif
% if problem.scalars:
  % for lane in vectors.lanes(target, width):
${lane} = ${spell("multiply", "scalar0", lane) if source else "scalar0"};
  % endfor
% endif
</%def>

<%def name="combine(total, more)">
% for own, other in zip(vectors.lanes(total, width), vectors.lanes(more, width)):
${own} = ${spell(combiner, own, other)};
% endfor
</%def>

## For the kernels that follow a sort: each work-item has a `start` among the entries, and a `column` in their rows.
<%def name="take_column()">
const index_t item = get_global_id(0);
if (item >= item_count) return;
const index_t start = ${kernel.divide("item", "row_vectors", row_vectors)};
const index_t column = item - start * row_vectors;
${walk.locate("column")}
</%def>

<%def name="read_entry(entry, target)">
{
  const index_t source_at = entries[2 * (${entry}) + 1] + ${walk.offset("source")};
  ${read_source("source_at", target)}
}
</%def>

## An entry is a key and an index: the halves of a ulong, or of a ulong2 if either needs 64 bits.
<%def name="entry_type()">${"ulong2" if entries.is_wide else "ulong"}</%def>

<%def name="precedes(first, second)" filter="trim">
% if entries.is_wide:
((${first}.x < ${second}.x) | ((${first}.x == ${second}.x) & (${first}.y < ${second}.y)))
% else:
(${first} < ${second})
% endif
</%def>

## An entry that follows every real one.
<%def name="padding()">(${entry_type()})(~0UL)</%def>

<%def name="entry_in(buffer, position)">((__global ${entry_type()} *)${buffer})[${position}]</%def>

## A line is one chunk of one row, and becomes one run.
<%def name="locate_line()">
const index_t row = ${kernel.divide("line", "runs", runs)};
const index_t run = line - row * runs;
const index_t start = run * chunk;
const index_t size = min(chunk, row_length - start);
% if is_first or is_last:
${walk.locate("row")}
const index_t input_row = ${walk.offset("input")};
% endif
</%def>

## Declares `key`, an unsigned integer that orders as the element does.
<%def name="read_key(element)">
<% K = entries.key.c_type %>\
const ${K} bits = ${"as_ulong" * (entries.stored.itemsize == 8)}(${element});
const ${K} magnitude = bits & ~sign;
const ${K} number = magnitude > infinite_magnitude ? ${entries.key.highest} : bits & sign ? sign - magnitude : sign + magnitude;
const ${K} key = (has_magnitude ? number : bits ^ sign) ^ reversal;
</%def>

## Declares `entry`, from place `at` of the line's chunk.
<%def name="read_entry()">
% if is_first:
${read_key("input[input_row + (start + at) * input_step]")}
const ${entry_type()} entry = ${"(ulong2)(key, (ulong)(start + at))" if entries.is_wide else "(ulong)key << 32 | (ulong)(start + at)"};
% else:
const ${entry_type()} entry = ${entry_in("source", "row * row_length + start + at")};
% endif
</%def>

## Stores `entry` in place `at` of the line's run.
## A value follows from its key. Only 0 and NaN are read again, since keys forget their signs.
<%def name="write_entry()">
% if is_last:
const index_t index = ${"entry.y" if entries.is_wide else "(uint)entry"};
const ${entries.key.c_type} rank = ${"entry.x" if entries.is_wide else "entry >> 32"} ^ reversal;
<% stored = entries.stored.storage_type %>\
${stored} value = ${f"as_{stored}" * (entries.stored.itemsize == 8)}(has_magnitude && rank < sign ? sign | (sign - rank) : rank ^ sign);
if (has_magnitude && (rank == sign || rank == ${entries.key.highest})) value = input[input_row + index * input_step];
values[${walk.offset("values")} + at * values_step] = value;
indices[${walk.offset("indices")} + at * indices_step] = index;
% else:
${entry_in("target", "row * result_length + run * kept + at")} = entry;
% endif
</%def>

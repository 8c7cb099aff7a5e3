## The entries of a row lie on one of two sides. Which, after each pass, is noted in `sides`.
<%namespace file="shared.mako" import="locate_line"/>

<%def name="locate_chunk()">
const int item = get_local_id(0);
const index_t line = get_group_id(0);
${locate_line()}
const int side = ${1 if is_first else "sides[row * 8 + byte - 1]"};
% if not is_first:
__global const ulong *const source = side ? second_side : first_side;
% endif
</%def>

<%def name="digit_of(entry)">((int)(${f"{entry}.x >> 8 * byte" if entries.is_wide else f"{entry} >> (32 + 8 * byte)"}) & 255)</%def>

## A state is one variable for each of the accumulator's fields. `name` is a pattern such as "total{}[lane]".

<%def name="declare(name, qualifier='')">\
% for field, dtype in enumerate(accumulator.fields):
${qualifier} ${dtype.c_type} ${name.format(field)};
% endfor
</%def>

<%def name="clear(name)">\
% for field, dtype in enumerate(accumulator.fields):
${name.format(field)} = ${dtype.literal(accumulator.identity[field])};
% endfor
</%def>

<%def name="copy(name, source)">\
% for field in range(len(accumulator.fields)):
${name.format(field)} = ${source.format(field)};
% endfor
</%def>

<%def name="assign(name, expressions, leaves)">\
<% code = generate(expressions, leaves) %>\
{
  ${code.statements}
% for field, value in enumerate(code.values):
  ${name.format(field)} = ${value};
% endfor
}\
</%def>

<%def name="absorb(name, other)">\
${assign(name, accumulator.combined, accumulator.leaves(name, other))}\
</%def>

## Pairwise, into the first of `length` states. `name` is the arrays' name.
<%def name="fold(name, length)">\
% if length > 1:
#pragma unroll
for (int child = ${length - 1}; child > 0; child--) ${absorb(name + "{}[child / 2]", name + "{}[child]")}
% endif
</%def>

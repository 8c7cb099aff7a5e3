## Householder reflections, which a group applies to `at_once` columns so that these share their barriers.
<%namespace name="loops" file="/loops.mako"/>
<%namespace file="shared.mako" import="at, shared_loop"/>

<%def name="declare()">
__local ${dtype.c_type} shares[${at_once}][${group_size + 1}], partial[${group_size}];
</%def>

## Gives every work-item the group's total of `value`, or its maximum.
<%def name="combine(value, takes_maximum=False)">
partial[item] = ${value};
<%loops:tree item="item">
  partial[item] = ${"fmax(partial[item], partial[item + distance])" if takes_maximum else "partial[item] + partial[item + distance]"};
</%loops:tree>
${value} = partial[0];
barrier(CLK_LOCAL_MEM_FENCE);
</%def>

## Multiplies the columns of `matrix` from `column` on by I - scale v v^H. The vector v starts with a 1 in row `step`,
## and goes on in column `step` of `vectors`.
<%def name="reflect(vectors)">
<% T, each = dtype.c_type, capture(loops.each, "next", at_once) %>
${T} overlaps[${at_once}];
${each} overlaps[next] = item == 0 && column + next < columns ? ${at("matrix", "step", "column + next")} : ${dtype.zero};
${shared_loop("row", "step + 1", "rows")} {
  const ${T} part = ${at(vectors, "row", "step")};
  ${each} {
    const ${T} value = column + next < columns ? ${at("matrix", "row", "column + next")} : ${dtype.zero};
    overlaps[next] += ${times(conjugate("part"), "value")};
  }
}
${each} shares[next][item] = overlaps[next];
/* Each row is written by another work-item than the one that read it. */
barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
${T} sum = ${dtype.zero};
${each} sum += shares[item % ${at_once}][item / ${at_once} * ${at_once} + next];
partial[item] = sum;
<%loops:tree item="item" kept="${at_once}">
  partial[item] += partial[item + distance];
</%loops:tree>
${each} overlaps[next] = ${times("partial[next]", "scale")};

${shared_loop("row", "step", "rows")} {
  const ${T} part = ${at(vectors, "row", "step")};
  ${T} values[${at_once}];
  ${each} values[next] = column + next < columns ? ${at("matrix", "row", "column + next")} : ${dtype.zero};
  ${each} {
    values[next] -= row == step ? overlaps[next] : ${times("overlaps[next]", "part")};
    if (column + next < columns) ${at("matrix", "row", "column + next")} = values[next];
  }
}
barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
</%def>

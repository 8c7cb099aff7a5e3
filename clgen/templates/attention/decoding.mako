## A work-group takes one query through a span of the keys. With few queries a tile would be mostly padding, and
## the time goes to reading keys and values, so the spans spread that over the device.
<%namespace name="rows" file="rows.mako"/>
<%
  key_width, width = views.width("key"), views.width("value")
  teams = group_size // team
%>
<%def name="combine(value, operation)">
exchange[item] = ${value};
barrier(CLK_LOCAL_MEM_FENCE);
  % for count, stride in ((max(group_size // 16, 1), 16), (min(group_size, 16), 1)):
<% first = "item % 16" if stride > 1 else "0" %>\
${value} = exchange[${first}];
for (int other = 1; other < ${count}; other++) ${value} = ${operation.format(value, f"exchange[{first} + other * {stride}]")};
barrier(CLK_LOCAL_MEM_FENCE);
    % if stride > 1:
exchange[item] = ${value};
barrier(CLK_LOCAL_MEM_FENCE);
    % endif
  % endfor
</%def>
__local ${real} weights[${span}], exchange[${group_size * width}];
const int item = get_local_id(0);
${views.locate("get_group_id(0)", order)}
const index_t first_key = split * ${span}, row = ${views.row("position")};
const int count = clamp(${"min(key_count, position + 1)" if problem.causal else "key_count"} - first_key, (index_t)0, (index_t)${span});

${real} largest = ${compute.lowest}, total = ${compute.zero};
for (int at = item; at < count; at += ${group_size}) {
  ${real} sums[${key_width}] = {${compute.zero}};
  #pragma unroll 4
  for (index_t feature = 0; feature < head_size; feature += ${key_width}) {
    ${real} keys[${key_width}], queries[${key_width}];
    ${vectors.load(dtype, views.address("key", "first_key + at", "feature", key_width), vectors.lanes("keys", key_width))}
% if views.width("query") == key_width:
    ${vectors.load(dtype, views.address("query", "position", "feature", key_width), vectors.lanes("queries", key_width))}
% else:
  % for lane in range(key_width):
    ${vectors.load(dtype, views.address("query", "position", f"feature + {lane}", 1), [f"queries[{lane}]"])}
  % endfor
% endif
% for lane in range(key_width):
    sums[${lane}] += keys[${lane}] * queries[${lane}];
% endfor
  }
  ${real} score = (${" + ".join(vectors.lanes("sums", key_width))}) * scale;
% if problem.mask:
  score += ${views.bias("position", "first_key + at")};
% endif
% if problem.expressions:
  ${rows.modify("head", "position", "first_key + at")}
% endif
  weights[at] = score;
  largest = fmax(largest, score);
}
${combine("largest", "fmax({}, {})")}
const ${real} shift = largest == ${compute.lowest} ? ${compute.zero} : largest;
for (int at = item; at < count; at += ${group_size}) {
  const ${real} power = exp(weights[at] - shift);
  total += power;
% if problem.dropout:
  weights[at] = power * (${views.is_kept(views.dropout_block("position", "first_key + at"), "at % 4")});
% else:
  weights[at] = power;
% endif
}
${combine("total", "{} + {}")}
% if is_split:
${rows.keep_span("item == 0")}
% else:
${rows.finish("item == 0")}
% endif

/* A team reads a value side by side; the teams take turns along the keys. */
for (index_t first_feature = 0; first_feature < value_size; first_feature += ${team * width}) {
  const index_t feature = first_feature + item % ${team} * ${width};
  ${real} sums[${width}] = {${compute.zero}};
  if (feature < value_size) {
    #pragma unroll 4
    for (int at = item / ${team}; at < count; at += ${teams}) {
      ${real} values[${width}];
      ${vectors.load(dtype, views.address("value", "first_key + at", "feature", width), vectors.lanes("values", width))}
% for lane in range(width):
      sums[${lane}] += weights[at] * values[${lane}];
% endfor
    }
  }
% for lane in range(width):
  exchange[item * ${width} + ${lane}] = sums[${lane}];
% endfor
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int at = item; at < ${team * width} && first_feature + at < value_size; at += ${group_size}) {
    ${real} sum = ${compute.zero};
    for (int other = 0; other < ${teams}; other++) sum += exchange[other * ${team * width} + at];
% if is_split:
    own[first_feature + at] = sum;
% else:
    ${vectors.store(dtype, views.address("output", "position", "first_feature + at", 1), ["sum * factor"])}
% endif
  }
  barrier(CLK_LOCAL_MEM_FENCE);
}

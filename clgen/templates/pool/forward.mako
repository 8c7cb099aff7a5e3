## A team of work-items reads one window of `width` channels, and then combines its results in local memory.
## A place outside the image reads the plane's first element and ignores it, so that no load waits for a branch.
<%namespace file="shared.mako" import="*"/>
<%
  is_max = problem.operator == "max"
  total = dtype.compute if is_max else dtype.accumulator
  is_nan = lambda value: f"isnan({value})" if dtype.kind == "float" else "false"
%>
const int member = get_local_id(0) % ${team};
const index_t wanted = (index_t)get_global_id(0) / ${team};
const index_t position = min(wanted, vector_count - 1);
${walk.locate("position")}
const index_t plane = ${walk.offset("image")};
% for at, each in enumerate(dimensions):
const index_t window${at} = ${walk.offset(f"along{len(dimensions) - at}")};
const index_t start${at} = ${each.start(f"window{at}")};
const index_t end${at} = ${each.end(f"window{at}")};
  % if is_max:
const index_t first${at} = start${at} >= 0 ? start${at} : ${each.dilation} - 1 - (-start${at} - 1) % ${each.dilation};
  % endif
% endfor

${total.c_type} result[${width}];
% if is_max:
index_t place[${width}];
% endif
#pragma unroll
for (int lane = 0; lane < ${width}; lane++) {
  result[lane] = ${total.lowest if is_max else total.zero};
% if is_max:
  place[lane] = ${plane_index("first")};
% endif
}

${open_taps("member", team)}
  bool inside = true;
% for at, each in enumerate(dimensions):
  const index_t at${at} = start${at} + tap${at} * ${each.dilation};
  inside &= (at${at} >= 0) & (at${at} < ${each.size})${"" if problem.kernel_size else f" & (at{at} < end{at})"};
% endfor
  const index_t offset = plane + (inside ? ${spatial_offset("image", "at")} : 0);
  ${dtype.c_type} value[${width}];
  ${views["image"].read("offset", vectors.lanes("value", width))}
  #pragma unroll
  for (int lane = 0; lane < ${width}; lane++) {
% if is_max:
    const bool wins = inside & ((value[lane] > result[lane]) | ${is_nan("value[lane]")});
    result[lane] = wins ? value[lane] : result[lane];
    place[lane] = wins ? ${plane_index("at")} : place[lane];
% else:
    result[lane] += inside ? value[lane] : ${dtype.zero};
% endif
  }
}
% if team > 1:

__local ${total.c_type} results[${width}][${group_size}];
  % if is_max:
__local index_t places[${width}][${group_size}];
  % endif
const int own = get_local_id(0);
for (int distance = ${team // 2}; distance > 0; distance /= 2) {
  /* Each round writes slots that no earlier round reads, so one barrier a round is enough. */
  if (member >= distance && member < 2 * distance) {
    for (int lane = 0; lane < ${width}; lane++) {
      results[lane][own] = result[lane];
  % if is_max:
      places[lane][own] = place[lane];
  % endif
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  if (member < distance) {
    for (int lane = 0; lane < ${width}; lane++) {
      const ${total.c_type} other = results[lane][own + distance];
  % if is_max:
      const index_t other_place = places[lane][own + distance];
      const bool wins = ${is_nan("other")}
        ? !${is_nan("result[lane]")} || other_place > place[lane]
        : other > result[lane] || (other == result[lane] && other_place < place[lane]);
      result[lane] = wins ? other : result[lane];
      place[lane] = wins ? other_place : place[lane];
  % else:
      result[lane] += other;
  % endif
    }
  }
}
% endif

if (member == 0 && wanted < vector_count) {
% if is_max:
  ${views["pooled"].write(walk.offset("pooled"), vectors.lanes("result", width))}
  % if "indices" in views:
  ${views["indices"].write(walk.offset("indices"), [f"(long){lane}" for lane in vectors.lanes("place", width)])}
  % endif
% else:
  ${declare_divisor()}
  ${views["pooled"].write(walk.offset("pooled"), [dtype.cast(capture(averaged, lane), total) for lane in vectors.lanes("result", width)])}
% endif
}

## A work-item owns `width` neighbouring elements of the image, either channels or pixels of a row, and sums what
## the windows over them send back. A window that does not exist reads the first one and ignores it.
<%namespace file="shared.mako" import="*"/>
<%
  total = dtype.accumulator
  loaded = 1 if lanes_are_pixels else width
  own = "0" if lanes_are_pixels else "lane"
  step = lambda at: "lane" if runs[at] > 1 else "0"
%>
const index_t position = get_global_id(0);
if (position >= vector_count) return;
${walk.locate("position")}
% for at, each in enumerate(dimensions):
const index_t at${at} = ${walk.offset(f"along{len(dimensions) - at}")};
const index_t first${at} = ${each.last_covering(f"at{at} + {runs[at] - 1}")} - ${taps[at] - 1 if unrolled else kernel.size(f"earlier{at}", taps[at] - 1)};
% endfor
${total.c_type} sum[${width}] = {${total.zero}};

${open_taps(0, 1)}
  bool exists = true;
% for at, each in enumerate(dimensions):
  exists &= (first${at} + tap${at} >= 0) & (first${at} + tap${at} < ${each.count});
% endfor
% for at in range(len(dimensions)):
  const index_t window${at} = exists ? first${at} + tap${at} : 0;
% endfor
% for name in [name for name in views if name != "image"]:
  const index_t ${name}_at = ${walk.offset(name)} + ${spatial_offset(name, "window")};
  ${views[name].dtype.c_type} ${name}_lanes[${loaded}];
  ${views[name].read(f"{name}_at", vectors.lanes(f"{name}_lanes", loaded))}
% endfor
% if problem.operator == "average":
  % for at, each in enumerate(dimensions):
  const index_t start${at} = ${each.start(f"window{at}")};
  const index_t end${at} = ${each.end(f"window{at}")};
  % endfor
  ${declare_divisor()}
% endif
  #pragma unroll
  for (int lane = 0; lane < ${width}; lane++) {
% for at in range(len(dimensions)):
    const index_t pixel${at} = at${at} + ${step(at)};
% endfor
% if problem.operator == "max":
    sum[lane] += (exists & (indices_lanes[${own}] == ${plane_index("pixel")})) ? pooled_lanes[${own}] : ${dtype.zero};
% else:
    const bool covered = exists${"".join(f" & (pixel{at} >= start{at}) & (pixel{at} < end{at})" for at in range(len(dimensions)))};
    const ${total.c_type} share = ${averaged(f"pooled_lanes[{own}]")};
    sum[lane] += covered ? share : ${total.zero};
% endif
  }
}
${views["image"].write(walk.offset("image"), [dtype.cast(lane, total) for lane in vectors.lanes("sum", width)])}

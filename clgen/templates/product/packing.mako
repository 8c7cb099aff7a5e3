## Copies a block of a factor to local memory; clgen/kernels/product/packer.py chooses the direction.
## Offsets and windows' coordinates are sums of a part for the outer index and one for the depth, which are tabulated.

<%def name="declare_table(packer, index, capacity)">
% for view in packer.views:
index_t ${view}_${index}_table[${capacity}] __attribute__((aligned(128))) = {0};
% endfor
% if packer.step and packer.along_depth == (index == "depth"):
int ${packer.name}_segment_ends[${capacity}];
bool ${packer.name}_is_straight;
% endif
</%def>

<%def name="fill_table(packer, index, first, count)">
<% name, walk = packer.name, getattr(packer, index) %>
for (int at = 0; at < ${count}; at++) {
  ${walk.locate(f"{first} + at")}
% for view in packer.views:
  % if index == "depth":
  ${view}_depth_table[at] = ${walk.offset(view)};
  % else:
  ${view}_outer_table[at] = ${view}_start + ${tiles.offset(name) + " + " if view == name else ""}${walk.offset(view)};
  % endif
% endfor
}
% if packer.step and packer.along_depth == (index == "depth"):
${name}_is_straight = true;
for (int at = ${count} - 1, end = ${count}; at >= 0; at--) {
  ${name}_segment_ends[at] = end;
  const bool jumps = at && ${name}_${index}_table[at] - ${name}_${index}_table[at - 1] != ${packer.step};
  if (jumps) ${name}_is_straight = false;
  if (jumps || at % ${packer.width} == 0) end = at;
}
% endif
</%def>

## Element `at` of the line, or zero outside a window.
<%def name="element(packer, along, across, at)" filter="trim">
<%
  def summed(view):
      return f"{view}_{along}_table[{at}] + {view}_{across}_table[line]"

  value = packer.dtype.load(packer.name, summed(packer.name))
  wanted = " && ".join(inside(kernel, window, summed(window.name)) for window in packer.windows)
%>
${f"{wanted} ? {value} : {dtype.zero}" if wanted else value}
</%def>

## Fills `target` with the outer positions from `first` to `end`: as [outer][depth] if `depth_last`, else as [depth][outer].
## It has room for `capacity` of them. Memory is read in lines along the packer's direction, a vector's width of them at a time.
<%def name="pack(packer, target, depth_last, first, end, capacity)">
<%
  name, width = packer.name, packer.width
  vector, index_vector = f"{dtype.c_type}{width}", f"{kernel.index_dtype.c_type}{width}"
  mask = f"{'long' if dtype.itemsize == 8 else 'int'}{width}"
  along, across = ("depth", "outer") if packer.along_depth else ("outer", "depth")
  bounds = {"outer": (first, end), "depth": ("0", "steps")}
  (run_first, run_end), (line_first, line_end) = bounds[along], bounds[across]
  longest = blocking.block_depth if packer.along_depth else capacity
  transposes = packer.along_depth != depth_last
  space = "__private" if transposes else "__local"
  line = "staged[line - lines]" if transposes else f"{target}[line - {line_first}]"
%>
for (int lines = ${line_first}; lines < ${line_end}; lines += ${width}) {
  const int lines_end = min(lines + ${width}, ${line_end});
% if packer.step:
  % if packer.step == 1 and not packer.windows:
  if (${name}_is_straight && ${run_end} - ${run_first} == ${longest}) {
    for (int line = lines; line < lines_end; line++) {
      const index_t offset = ${name}_${along}_table[${run_first}] + ${name}_${across}_table[line];
      for (int slot = 0; slot < ${longest // width}; slot++) ${line}[slot] = ${packer.load(f"offset + slot * {width}")};
    }
  } else
  % endif
  for (int begin = ${run_first}; begin < ${run_end}; begin = ${name}_segment_ends[begin]) {
    const int run = begin & -${width}, slot = (run - ${run_first}) / ${width};
    const index_t origin = ${name}_${along}_table[begin] - (begin - run) * ${packer.step};
    /* A segment fills its run to the end. Later segments overwrite their own lanes. */
    const ${mask} is_own = (${mask})(${", ".join(map(str, range(width)))}) >= (${mask})(begin - run);
  % for window in packer.windows:
    const ${index_vector} ${window.name}_run = *(const ${index_vector} *)&${window.name}_${along}_table[run];
  % endfor
    for (int line = lines; line < lines_end; line++) {
      const index_t offset = origin + ${name}_${across}_table[line];
      if (offset >= 0 && offset <= ${name}_span - ${width * packer.step}) {
        ${vector} loaded = ${packer.load("offset")};
  % if packer.windows:
<%
  is_inside = " & ".join(
      f"(as_u{index_vector}({window.name}_run + {window.name}_{across}_table[line]) < (u{index_vector})({window.name}_limit))"
      for window in packer.windows
  )
  if mask != index_vector:
      is_inside = f"convert_{mask}({is_inside})"
%>\
        loaded = (${is_inside}) ? loaded : (${vector})(${dtype.zero});
  % endif
        /* Without the test this would become a masked store, which is slow on AMD's processors. */
        if (begin != run) loaded = is_own ? loaded : ${line}[slot];
        ${line}[slot] = loaded;
      } else {
        /* A whole vector would reach outside the factor's memory. */
        #pragma unroll 1
        for (int at = begin; at < ${name}_segment_ends[begin]; at++) {
          ((${space} ${dtype.c_type} *)${line})[at - ${run_first}] = ${element(packer, along, across, "at")};
        }
      }
    }
  }
% else:
  for (int line = lines; line < lines_end; line++) {
    for (int at = ${run_first}; at < ${run_end}; at++) {
      ((${space} ${dtype.c_type} *)${line})[at - ${run_first}] = ${element(packer, along, across, "at")};
    }
  }
% endif
% if transposes:
  for (int slot = 0; slot * ${width} < ${run_end} - ${run_first}; slot++) {
    /* Parting even lanes from odd ones, once for each bit of the width, transposes a square. */
  % for lane in range(width):
    const ${vector} turn0_${lane} = staged[${lane}][slot];
  % endfor
  % for turn in range(1, width.bit_length()):
    % for lane in range(width):
<% pair, half = 2 * lane % width, "even" if 2 * lane < width else "odd" %>\
    const ${vector} turn${turn}_${lane} = (${vector})(turn${turn - 1}_${pair}.${half}, turn${turn - 1}_${pair + 1}.${half});
    % endfor
  % endfor
  % for lane in range(width):
    ${target}[slot * ${width} + ${lane}][(lines - ${line_first}) / ${width}] = turn${width.bit_length() - 1}_${lane};
  % endfor
  }
% endif
}
</%def>

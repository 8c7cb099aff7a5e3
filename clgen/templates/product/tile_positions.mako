## Which elements a work-group reads: its tile of the product, and each work-item's loads from the two factors.
<%namespace name="segments" file="segments.mako"/>
<%namespace name="tables" file="tables.mako"/>

<%def name="locate_tile()">
${tiles.locate("(index_t)get_group_id(0)")}
% if segmented:
${segments.locate_tile()}
% else:
const index_t first_row = ${tiles.offset("row")};
const index_t first_column = ${tiles.offset("column")};
const index_t depth_begin = (${tiles.offset("split")}) * split_depth;
const index_t depth_end = min((index_t)(depth_begin + split_depth), depth);
% endif
</%def>

<%def name="begin()">
${tables.declare(prologues)}
${locate_tile()}
% for loader, side in zip(loaders, ("row", "column")):
<% name = loader.name %>
const int ${name}_outer_lane = ${loader.outer_lane("item")};
const int ${name}_depth_lane = ${loader.depth_lane("item")};
  % for view in loader.tracked:
index_t ${view}_outer[${loader.outer_steps}];
  % endfor
  % if loader.reader:
${loader.reader.declare(f"[{loader.depth_steps}][{loader.outer_steps}]")}
bool ${name}_wanted[${loader.depth_steps}];
  % endif
  % for window in loader.windows:
index_t ${window.name}_outer[${loader.outer_steps}];
  % endfor
${unroll}
for (int step = 0; step < ${loader.outer_steps}; step++) {
  /* Past the edge the last elements are read again. They only reach results that are never stored. */
  const index_t position = min((index_t)(first_${side} + ${name}_outer_lane + step * ${loader.outer_lanes * loader.outer_width}),
                               (index_t)(${side}_count - ${loader.outer_width}));
  ${loader.outer.locate("position")}
  % for view in loader.tracked:
  ${view}_outer[step] = ${loader.outer_offset(view, tiles)};
  % endfor
  % for window in loader.windows:
  ${window.name}_outer[step] = ${window.name}_start + ${loader.outer.offset(window.name)};
  % endfor
}
% endfor
</%def>

## The body sees `level` and `step`, and loads at `<factor>_outer[step] + offset` if that is `wanted`.
<%def name="each_load(loader, first)">
${unroll}
for (int level = 0; level < ${loader.depth_steps}; level++) {
  const index_t position = ${first} + ${loader.name}_depth_lane + level * ${loader.depth_lanes * loader.depth_width};
  ${loader.depth.locate("position")}
  const index_t offset = ${loader.depth.offset(loader.name)};
  ${unroll}
  for (int step = 0; step < ${loader.outer_steps}; step++) {
    bool wanted = position < depth_end;
% for window in loader.windows:
    wanted &= ${inside(kernel, window, f"{window.name}_outer[step] + {loader.depth.offset(window.name)}")};
% endfor
    ${caller.body()}
  }
}
</%def>

## Declares `k` and `outer`, where the load of this `level` and `step` lies in the tile.
<%def name="locate_load(loader, kind)">
const ${kind} k = ${loader.name}_depth_lane + level * ${loader.depth_lanes * loader.depth_width};
const ${kind} outer = ${loader.name}_outer_lane + step * ${loader.outer_lanes * loader.outer_width};
</%def>

## The loads that have been fetched, on their way to local memory.
<%def name="each_fetched(loader)">
${unroll}
for (int level = 0; level < ${loader.depth_steps}; level++) {
  ${unroll}
  for (int step = 0; step < ${loader.outer_steps}; step++) {
    ${caller.body()}
  }
}
</%def>

## A factor with a prologue stays packed in registers while the last tile is multiplied, which hides the loads' latency.
<%def name="fetch_packed(loader, first)">
#pragma unroll
for (int level = 0; level < ${loader.depth_steps}; level++) {
  const index_t position = ${first} + ${loader.name}_depth_lane + level * ${loader.depth_lanes * loader.depth_width};
  ${loader.name}_wanted[level] = position < depth_end;
  ${loader.depth.locate("(position < depth_end ? position : 0)")}
  ${unroll}
  for (int step = 0; step < ${loader.outer_steps}; step++) {
    ${loader.reader.load(lambda view: f"{view}_outer[step] + {loader.depth.offset(view)}", "[level][step]")}
  }
}
</%def>

## Declares `values`, the run of this `level` and `step`.
<%def name="unpack(loader)">
${dtype.c_type} values[${loader.width}] = {${dtype.zero}};
if (${loader.name}_wanted[level]) ${loader.reader.compute("values", dtype, "[level][step]")}
</%def>

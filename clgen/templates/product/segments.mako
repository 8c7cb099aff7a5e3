## The tile of a work-group in a grouped product; clgen/kernels/product/segments.py says how slots are counted.
## Whatever the offsets hold, a segment lies within the rows or the depth.

<%def name="locate_tile()">
#define SEGMENT_BEGIN(group, total) ((group) ? clamp((index_t)offsets[((group) - 1) * offset_stride], (index_t)0, total) : 0)
if (get_group_id(0) == 0) {
  for (index_t at = get_local_id(0); at < offset_count; at += ${group_size}) {
    if (offsets[at * offset_stride] < (at ? offsets[(at - 1) * offset_stride] : 0)) {
      ${kernel.fault("grouped_mm(): the offsets must not be negative, and must not decrease")}
    }
  }
}
const index_t first_column = ${tiles.offset("column")};
% if segmented.matrices:
const index_t slot = ${tiles.offset("row")};
/* The last segment whose slots begin at or before this one. The rows after the last offset are one more, with no depth. */
index_t segment = 0;
for (index_t last = offset_count; segment < last;) {
  const index_t middle = last - (last - segment) / 2;
  if (SEGMENT_BEGIN(middle, row_count) < (slot + 1 - middle * spare_slots) * slot_rows) segment = middle;
  else last = middle - 1;
}
const bool has_matrix = segment < offset_count;
const index_t segment_begin = SEGMENT_BEGIN(segment, row_count);
const index_t segment_end = has_matrix ? SEGMENT_BEGIN(segment + 1, row_count) : row_count;
const index_t slot_row = (slot - segment * spare_slots) * slot_rows + segment_begin % slot_rows;
/* A slot with no tile gets no rows and no depth. It does not return, since PoCL miscompiles barriers that may be skipped. */
const bool has_tile = slot_row < segment_end && (slot_row - segment_begin) % tile_rows == 0;
const index_t first_row = has_tile ? slot_row : row_count, row_end = has_tile ? segment_end : row_count;
right += has_matrix ? segment * matrix_stride : 0;
const index_t depth_begin = (${tiles.offset("split")}) * split_depth;
const index_t depth_end = has_tile && has_matrix ? min((index_t)(depth_begin + split_depth), depth) : depth_begin;
/* For the rest of the kernel, the product ends with the segment. */
#define row_count row_end
% else:
const index_t first_row = ${tiles.offset("row")};
const index_t segment = ${tiles.coordinate(0)};
const index_t depth_begin = SEGMENT_BEGIN(segment, depth) + (${tiles.offset("split")}) * split_depth;
const index_t depth_end = min((index_t)(depth_begin + split_depth), (index_t)SEGMENT_BEGIN(segment + 1, depth));
% endif
</%def>

## A work-group computes one tile of the product, and each of its warps a block of fragments, while the next stages
## of local memory fill. At the end the sums pass through local memory, one row of fragments at a time, so that stores
## coalesce however a unit spreads them over lanes.
<%namespace name="positions" file="tile_positions.mako"/>
<%namespace name="loads" file="matrix_loads.mako"/>
<%namespace name="finishing" file="matrix_results.mako"/>
<%
  by_row, by_column = loaders
  starts = {by_row.name: 0, by_column.name: by_row.tile_bytes}
  copied, staged = ([loader for loader in loaders if loader.is_copied is kind] for kind in (True, False))
%>
<%def name="copy(place, source, size, wanted)">clgen_copy_${size}(stages + ${place}, ${source}, ${wanted});</%def>
<%def name="start_copies(stage, first)">
% for loader in copied:
${loads.copy(loader, self, f"{stage} * STAGE_BYTES + {starts[loader.name]}", first)}
% endfor
END_COPIES();
</%def>
<%def name="put_and_fetch(stage, first)">
% for loader in staged:
${loads.put(loader, f"{stage} * STAGE_BYTES + {starts[loader.name]}")}
${loads.fetch(loader, f"{first} + TILE_DEPTH")}
% endfor
</%def>
<%def name="fragment(side, loader, outer)">\
% if loader.is_transposed:
clgen_load_${side}_transposed(tiles + ${starts[loader.name]} + ((${outer}) / 64 * TILE_DEPTH + k * 16) * 128, (${outer}) % 64 * 2, 128)\
% else:
clgen_load_${side}(tiles + ${starts[loader.name]} + (${outer}) * STEP_BYTES, k * FRAGMENT_DEPTH_BYTES, STEP_BYTES)\
% endif
</%def>
<%def name="converted(name, words)">(uint4)(${", ".join(f"{dtype.function(name)}({words}.s{at})" for at in range(4))})</%def>
#define STAGES ${tiling.stages}
#define STAGE_BYTES ${tiling.stage_bytes}
#define STEP_BYTES ${tiling.step_bytes}
#define TILE_DEPTH ${tiling.tile.depth}
#define WARPS_ACROSS ${tiling.warps_across}
#define DOWN ${tiling.fragments_down}
#define ACROSS ${tiling.fragments_across}
__local uchar stages[${tiling.local_bytes}] __attribute__((aligned(128)));
const uint item = get_local_id(0);
const uint warp_row = WARP / WARPS_ACROSS * DOWN * FRAGMENT_ROWS, warp_column = WARP % WARPS_ACROSS * ACROSS * FRAGMENT_COLUMNS;
${positions.begin()}
% for loader in staged:
${loads.declare_staged(loader)}
${loads.fetch(loader, "depth_begin")}
% endfor
sum_t sums[DOWN][ACROSS][SUMS];
EACH(r, DOWN) EACH(c, ACROSS) EACH(e, SUMS) sums[r][c][e] = 0;

#pragma unroll 1
for (uint stage = 0; stage < STAGES - 1; stage++) {
  const index_t first = depth_begin + (index_t)stage * TILE_DEPTH;
  ${start_copies("stage", "first")}
  ${put_and_fetch("stage", "first")}
}
uint stage = 0, next = STAGES - 1;
#pragma unroll 1
for (index_t first = depth_begin; first < depth_end; first += TILE_DEPTH) {
  const index_t ahead = first + (STAGES - 1) * TILE_DEPTH;
  __local const uchar *const tiles = stages + stage * STAGE_BYTES;
  AWAIT_COPIES(STAGES - 2);
  barrier(CLK_LOCAL_MEM_FENCE);
  ${start_copies("next", "ahead")}
  #pragma unroll${"" if tiling.unit.chains else " 1"}
  for (int k = 0; k < STEP_BYTES / FRAGMENT_DEPTH_BYTES; k++) {
    a_t a[DOWN];
    EACH(r, DOWN) a[r] = ${fragment("a", by_row, "warp_row + r * FRAGMENT_ROWS")};
    EACH(c, ACROSS) {
      const b_t b = ${fragment("b", by_column, "warp_column + c * FRAGMENT_COLUMNS")};
      EACH(r, DOWN) {
% if tiling.is_split:
        /* A unit truncates as it adds. So the small terms come first, and it never sums more than one step. */
        const uint4 high_a = ${converted("high_part", "a[r]")}, high_b = ${converted("high_part", "b")};
        float recent[SUMS] = {${dtype.zero}};
        clgen_multiply(recent, ${converted("low_part", "a[r]")}, high_b);
        clgen_multiply(recent, high_a, ${converted("low_part", "b")});
        clgen_multiply(recent, high_a, high_b);
        EACH(e, SUMS) sums[r][c][e] += recent[e];
% elif tiling.arithmetic == "tf32":
        clgen_multiply(sums[r][c], ${converted("tf32", "a[r]")}, ${converted("tf32", "b")});
% else:
        clgen_multiply(sums[r][c], a[r], b);
% endif
      }
    }
  }
  ${put_and_fetch("next", "ahead")}
  next = stage;
  stage = stage == STAGES - 1 ? 0 : stage + 1;
}
AWAIT_COPIES(0);

__local sum_t *const finished = (__local sum_t *)stages;
#define TILE_ROW(line) (((line) / FRAGMENT_ROWS * DOWN + pass) * FRAGMENT_ROWS + (line) % FRAGMENT_ROWS)
#pragma unroll 1
for (uint pass = 0; pass < DOWN; pass++) {
  barrier(CLK_LOCAL_MEM_FENCE);
  EACH(r, DOWN) if (r == pass) EACH(c, ACROSS) EACH(e, SUMS) {
    const uint line = WARP / WARPS_ACROSS * FRAGMENT_ROWS + SUM_OUTER(LANE, e), column = warp_column + c * FRAGMENT_COLUMNS + SUM_INNER(LANE, e);
    finished[line * ${tiling.row_pitch} + column] = ${f"{dtype.function('unscaled')}(sums[r][c][e])" if tiling.is_split else "sums[r][c][e]"};
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  ${finishing.store(tiling, tiling.finished_rows)}
}

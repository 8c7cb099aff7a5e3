## The vectors of matrix_vector.mako in local memory, in pieces of 8 elements. The sums take their room over at the end.

## `exchange` has, for each of the `matrices`, the `parts` of some `results`.
<%def name="declare(matrices, results, parts)">
% if stage:
__local uint4 stage[VECTORS][${max(stage.pieces * stage.pitch, -(-matrices * results * parts // (4 * count)))}];
__local float (*const exchange)[${results}][${parts}] = (__local void *)stage;
% else:
__local ${dtype.c_type} exchange[MATRICES][${results}][${parts}];
% endif
</%def>

## Runs the caller's body for each part of the depth, from `part_begin` to `part_end`.
## `read` is C that fills `factors` with the piece at `first`, and `words` are what is kept of those.
<%def name="each_part(read, words)">
% if stage:
for (index_t part_begin = depth_begin; part_begin < depth_end; part_begin += ${stage.depth}) {
  const index_t part_end = part_begin + min(depth_end - part_begin, (index_t)${stage.depth});
  #pragma unroll 2
  for (uint piece = item; piece < (uint)(part_end - part_begin) / 8; piece += ${group_size}) EACH(which, VECTORS) {
    const index_t first = part_begin + piece * 8;
    float factors[8];
    ${read(0)}
    stage[which][piece % ${stage.pieces} * ${stage.pitch} + piece / ${stage.pieces}] = (uint4)(${", ".join(words)});
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  ${caller.body()}
  barrier(CLK_LOCAL_MEM_FENCE);
}
% else:
const index_t part_begin = depth_begin, part_end = depth_end;
${caller.body()}
% endif
</%def>

## The piece that begins at lane `start` of the run at `first`.
<%def name="piece(start)">stage[which][${start // 8 * stage.pitch} + (uint)(first - part_begin) / ${stage.width}]</%def>

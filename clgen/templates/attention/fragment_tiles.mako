## The functions of attention on fragments. clgen/kernels/attention/fragment_tiling.py has the terms.
/* A score must round alike wherever it is computed, or the largest one's weight would not be exactly 1. */
#pragma OPENCL FP_CONTRACT OFF
#define GROUP_SIZE ${tiling.group_size}
#define ROWS ${tiling.rows}
#define COLUMNS ${tiling.columns}
#define DOWN ${tiling.fragments_down}
#define ACROSS (COLUMNS / FRAGMENT_COLUMNS)
#define STAGE_BYTES ${tiling.stage_bytes}
#define LOG2_E ${compute.literal(1.4426950408889634)}
#define HIDDEN ${compute.lowest}

/* A lane holds SLOTS rows of each fragment. Rows and columns count from the tile's corner. */
#define SLOTS ${len(unit.slot_rows)}
#define SLOT(e) (SUM_OUTER(0, e) * SLOTS / FRAGMENT_ROWS)
#define ROW(r, s) (int)((WARP * DOWN + (r)) * FRAGMENT_ROWS + SUM_OUTER(LANE, 0) + (s) * FRAGMENT_ROWS / SLOTS)
#define COLUMN(c, e) (int)((c) * FRAGMENT_COLUMNS + SUM_INNER(LANE, e))
#define EACH_ROW EACH(r, DOWN) EACH(s, SLOTS)
#define EACH_SUM(across) EACH(r, DOWN) EACH(c, across) EACH(e, SUMS)
#define AT(name, head, position) (name + (batch * name##_stride0 + (head) * name##_stride1 + (position) * name##_stride2))

% for name, operation in {"largest": "fmax(value, {})", "total": "value + {}"}.items():
INLINE float clgen_${name}_of_row(float value) {
  % for bit in unit.row_sharers:
  value = ${operation.format(f"clgen_swap_float(value, {bit})")};
  % endfor
  return value;
}

% endfor
% if tiling.on_warpgroups:
<%include file="warpgroups.mako"/>
% else:
#define PUBLISH()
#define AWAIT_SUMS(sums, across)
% endif

% for tile in tiling.tiles:
/* Copies COLUMNS positions of ${tile.operand}. Beyond its edges they are zeros. */
INLINE void clgen_fill_${tile.name}(__local uchar *stage, __global const ushort *corner, const index_t position_step,
                                    const index_t feature_step, const int positions, const int features) {
<% chunks = tile.features // 8 %>\
  #pragma unroll${"" if unit.copies_async and is_vector(tile.operand) else " 2"}
  for (uint first = 0; first < ${chunks} * COLUMNS; first += GROUP_SIZE) {
    const uint chunk = first + get_local_id(0);
  % if chunks * tiling.columns % tiling.group_size:
    if (chunk >= ${chunks} * COLUMNS) continue;
  % endif
  % if tile.is_transposed:
    const int y = chunk % COLUMNS, x = chunk / COLUMNS * 8;
  % else:
    const int y = chunk / ${chunks}, x = chunk % ${chunks} * 8;
  % endif
    const bool wanted = y < positions && x < features;
  % if tiling.on_warpgroups:
    __local uchar *const target = stage + ${tile.start} + x / 64 * COLUMNS * 128 + clgen_place(y, x % 64 * 2, 128);
  % elif not tile.is_transposed:
    __local uchar *const target = stage + ${tile.start} + clgen_place(y, x * 2, ${tile.pitch});
  % endif
  % if is_vector(tile.operand) and not tile.is_transposed:
    clgen_copy_16(target, corner + (wanted ? y * position_step + x : 0), wanted);
  % else:
    ushort8 bits = 0;
    % if is_vector(tile.operand):
    if (wanted) bits = *(__global const ushort8 *)(corner + (y * position_step + x));
    % else:
      % for at in range(8):
    if (wanted && x + ${at} < features) bits.s${at} = corner[y * position_step + (x + ${at}) * feature_step];
      % endfor
    % endif
    % if tile.is_transposed:
      % for at in range(8):
    *(__local ushort *)(stage + ${tile.start} + x * ${tile.pitch} + clgen_place(${at}, y * 2, ${tile.pitch})) = bits.s${at};
      % endfor
    % else:
    *(__local ushort8 *)target = bits;
    % endif
  % endif
  }
}

% endfor
% for operand, tile in tiling.compared.items():
<%
  depth = tile.features // 16
  run = unit.a.run if is_vector(operand) else 1
  pieces = unit.a.count // run
%>\
/* A lane's rows of ${operand}. */
typedef struct {
  __global const ushort *row[DOWN][SLOTS];
  index_t feature_step;
  int features;
  % if tiling.keeps_rows:
  a_t kept[DOWN][${depth}];
  % endif
} ${operand}_rows_t;

INLINE a_t clgen_read_${operand}(const ${operand}_rows_t *rows, const int r, const int k) {
  ${vectors.RAW_TYPES[2 * run]} pieces[${pieces}];
  EACH(at, ${pieces}) {
    const int e = at * ${run}, feature = k * 16 + A_INNER(LANE, e);
    __global const ushort *const row = rows->row[r][A_OUTER(0, e) * SLOTS / FRAGMENT_ROWS];
    pieces[at] = 0;
    if (feature < rows->features) pieces[at] = *(__global const ${vectors.RAW_TYPES[2 * run]} *)(row + feature${" * rows->feature_step" * (run == 1)});
  }
  return as_uint${unit.a.words}((${f"ushort{pieces}" if run == 1 else "a_t"})(${", ".join(f"pieces[{at}]" for at in range(pieces))}));
}

/* Starts the dot product of each row of ${operand} with each position of ${tile.operand}. */
INLINE void clgen_compare_${operand}(float sums[DOWN][ACROSS][SUMS], const ${operand}_rows_t *rows, __local const uchar *stage) {
  % if tiling.on_warpgroups:
  clgen_fence();
  EACH(r, DOWN) clgen_wgmma_first(sums[r], rows->kept[r][0], stage + ${tile.start});
  EACH(k, ${depth}) EACH(r, DOWN) {
    if (k) clgen_wgmma_next(sums[r], rows->kept[r][k], stage + ${tile.start} + k / 4 * COLUMNS * 128 + k % 4 * 32);
  }
  clgen_commit();
  % else:
  EACH_SUM(ACROSS) sums[r][c][e] = ${compute.zero};
  #pragma unroll${"" if tiling.keeps_rows else " 1"}
  for (int k = 0; k < ${depth}; k++) {
    a_t a[DOWN];
    EACH(r, DOWN) a[r] = ${"rows->kept[r][k]" if tiling.keeps_rows else f"clgen_read_{operand}(rows, r, k)"};
    EACH(c, ACROSS) {
      const b_t b = clgen_load_b(stage + ${tile.start} + c * 16 * ${tile.pitch}, k * 32, ${tile.pitch});
      EACH(r, DOWN) clgen_multiply(sums[r][c], a[r], b);
    }
  }
  % endif
}

% endfor
% for operand, tile in tiling.mixed.items():
<% across = tile.features // 16 %>\
#define ${operand.upper()}_ACROSS ${across}
/* Starts to add the positions of ${operand} to each row's sums, by that row's weights. */
INLINE void clgen_mix_${operand}(float sums[DOWN][${across}][SUMS], float weights[DOWN][ACROSS][SUMS], __local const uchar *stage) {
  % if tiling.on_warpgroups:
  a_t a[DOWN][ACROSS];
  EACH(r, DOWN) EACH(k, ACROSS) a[r][k] = clgen_settled(clgen_chain(weights[r][k]));
  SETTLE(sums, ${across});
  clgen_fence();
  EACH(k, ACROSS) EACH(r, DOWN) {
    % for first, count in tiling.wgmma_spans(tile):
    clgen_wgmma_transposed_${count}(sums[r] + ${first // 16}, a[r][k], stage + ${tile.start + first * 2 * tiling.columns} + k * 16 * 128);
    % endfor
  }
  clgen_commit();
  % else:
  EACH(k, ACROSS) {
    a_t a[DOWN];
    EACH(r, DOWN) a[r] = clgen_chain(weights[r][k]);
    EACH(c, ${across}) {
    % if tile.is_transposed:
      const b_t b = clgen_load_b(stage + ${tile.start} + c * 16 * ${tile.pitch}, k * 32, ${tile.pitch});
    % else:
      const b_t b = clgen_load_b_transposed(stage + ${tile.start} + k * 16 * ${tile.pitch}, c * 32, ${tile.pitch});
    % endif
      EACH(r, DOWN) clgen_multiply(sums[r][c], a[r], b);
    }
  }
  % endif
}

% endfor
KERNEL_ATTRIBUTES

/* After the PTX manual, AMD's matrix instruction calculator, and cl_intel_subgroup_matrix_multiply_accumulate. */
#define WORDS 16
#define ITEM ((uint)get_local_id(0))
#ifndef WARP_BARRIER
#define WARP_BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#endif
enum { F16, BF16, TF32, S8 };

/* Shows every lane this one's two operands, at words 0 and 8. Gives the registers of its warp's first lane. */
__local uint *share(__local uint *registers, uint lanes, uint8 first, uint8 second) {
  WARP_BARRIER();
  vstore16((uint16)(first, second), ITEM, registers);
  WARP_BARRIER();
  return registers + ITEM / lanes * lanes * WORDS;
}
#define PAD1(words) (uint8)((uint)(words))
#define PAD2(words) as_uint2(words).s01010101
#define PAD4(words) as_uint4(words).s01230123

float widened(int kind, uint pair, uint at) {
  const uint bits = pair >> at * 16 & 0xFFFF, size = bits & 0x7FFF;
  if (kind == BF16) return as_float(bits << 16);
  const float value = size < 0x400 ? size * 0x1p-24f : as_float((size << 13) + (size < 0x7C00 ? 0x38000000 : 0x70000000));
  return bits & 0x8000 ? -value : value;
}

/* Element `at` of an operand of a lane. Sums of a few products of bytes are exact in float32. */
float element(int kind, __local uint *warp, uint lane, uint operand, uint at) {
  __local uint *words = warp + lane * WORDS + operand * 8;
  if (kind == S8) return (char)(words[at / 4] >> at % 4 * 8);
  if (kind == TF32) return as_float(words[at] & 0xFFFFE000);
  return widened(kind, words[at / 2], at % 2);
}

uint read_lane(__local uint *registers, uint lanes, uint word, uint lane) {
  return share(registers, lanes, PAD1(word), (uint8)0)[lane * WORDS];
}
#define native_exp2(power) exp2(power)

/* NVIDIA. A register holds `packed` elements of one row of A or one column of B, four lanes share that line, and
   A's registers go down before they go along. */
#if defined(PTX_s8)
#define PTX_KIND S8
typedef int ptx_sum;
#else
#define PTX_KIND (PTX_tf32 ? TF32 : PTX_bf16 ? BF16 : F16)
typedef float ptx_sum;
#endif
#ifndef PTX_tf32
#define PTX_tf32 0
#endif
#ifndef PTX_bf16
#define PTX_bf16 0
#endif
void mma(__local uint *registers, ptx_sum *sums, uint8 a, uint8 b, uint m, uint b_registers) {
  __local uint *warp = share(registers, 32, a, b);
  const uint lane = ITEM % 32, packed = PTX_KIND == S8 ? 4 : PTX_KIND == TF32 ? 1 : 2;
  for (uint i = 0; i < m / 4; i++) {
    const uint row = lane / 4 + i / 2 * 8, column = lane % 4 * 2 + i % 2;
    float total = 0;
    for (uint k = 0; k < 4 * packed * b_registers; k++) {
      const uint holder = k / packed % 4, along = k / packed / 4;
      total += element(PTX_KIND, warp, row % 8 * 4 + holder, 0, (along * (m / 8) + row / 8) * packed + k % packed) *
               element(PTX_KIND, warp, column * 4 + holder, 1, along * packed + k % packed);
    }
    sums[i] += (ptx_sum)total;
  }
}
#define clgen_ptx_mma(sums, a, b) mma(registers, sums, PAD4(a), PAD2(b), 16, 2)
#define clgen_ptx_mma_k8(sums, a, b) mma(registers, sums, PAD2(a), PAD1(b), 16, 1)
#define clgen_ptx_mma_m8(sums, a, b) mma(registers, sums, PAD1(a), PAD1(b), 8, 1)

/* Lanes 8 m to 8 m + 7 give the rows of matrix m, and each lane gets two neighbours of each matrix. */
uint4 ldmatrix(__local uint *registers, __local const uchar *line, bool transposes) {
  __local uint *warp = share(registers, 32, PAD4(*(__local const uint4 *)line), (uint8)0);
  uint words[4] = {0, 0, 0, 0};
  for (uint m = 0; m < 4; m++) for (uint at = 0; at < 2; at++) {
    const uint outer = ITEM % 32 / 4, inner = ITEM % 4 * 2 + at, row = transposes ? inner : outer, column = transposes ? outer : inner;
    words[m] |= (warp[(8 * m + row) * WORDS + column / 2] >> column % 2 * 16 & 0xFFFF) << at * 16;
  }
  return vload4(0, words);
}
#define clgen_ptx_ldmatrix(line) ldmatrix(registers, line, false)
#define clgen_ptx_ldmatrix_trans(line) ldmatrix(registers, line, true)

void copy_bytes(__local uchar *target, __global const void *source, bool wanted, uint size) {
  for (uint at = 0; at < size; at++) target[at] = wanted ? ((__global const uchar *)source)[at] : 0;
}
#define clgen_ptx_copy_4(target, source, wanted) copy_bytes(target, source, wanted, 4)
#define clgen_ptx_copy_8(target, source, wanted) copy_bytes(target, source, wanted, 8)
#define clgen_ptx_copy_16(target, source, wanted) copy_bytes(target, source, wanted, 16)
#define clgen_ptx_shuffle(word, bit) read_lane(registers, 32, word, ITEM % 32 ^ bit)
#define clgen_ptx_and_xor(word, mask, flipped) (((word) & (mask)) ^ (flipped))

/* Rounds to nearest even, once: a double holds the exact result, or else one too far from a tie to matter. */
uint fma_in_pairs(int kind, uint a, uint b, uint c) {
  const int places = kind == BF16 ? 7 : 10, bias = kind == BF16 ? 127 : 15;
  uint pair = 0;
  for (uint at = 0; at < 2; at++) {
    const double exact = (double)widened(kind, a, at) * widened(kind, b, at) + widened(kind, c, at);
    const int exponent = max((int)(as_ulong(exact) >> 52 & 0x7FF) - 1023, 1 - bias);
    const long size = ((long)(exponent + bias - 1) << places) + (long)rint(ldexp(fabs(exact), places - exponent));
    const long infinity = (2L * bias + 1) << places;
    pair |= (isnan(exact) ? 0x7FFF : (uint)(isinf(exact) ? infinity : min(size, infinity)) | (exact < 0) << 15) << 16 * at;
  }
  return pair;
}
#define clgen_ptx_fma_f16(a, b, c) fma_in_pairs(F16, a, b, c)
#define clgen_ptx_fma_bf16(a, b, c) fma_in_pairs(BF16, a, b, c)
#define clgen_ptx_exp2(power) exp2(power)
uint rounded(float value) {
  if (PTX_bf16) return isnan(value) ? 0x7FFF : (as_uint(value) + 0x7FFF + (as_uint(value) >> 16 & 1)) >> 16;
  const uint size = as_uint(fabs(value));
  const uint bits = size < 0x38800000 ? (uint)rint(fabs(value) * 0x1p24f) : min((size - 0x37FFF001 + (size >> 13 & 1)) >> 13, 0x7C00u);
  return isnan(value) ? 0x7FFF : bits | (as_uint(value) >> 16 & 0x8000);
}
#define clgen_ptx_pack(low, high) (rounded(low) | rounded(high) << 16)

/* AMD. Lane l holds row l % 16 of A, and column l % 16 of B and of the sums. Each group of 16 lanes holds `run`
   neighbours along k, and the groups take turns. On RDNA 3 a lane sees only its own half of the wavefront. */
float8 amd(__local uint *registers, int kind, uint8 a, uint8 b, uint lanes, uint depth, uint run, bool is_rdna3) {
  __local uint *warp = share(registers, lanes, a, b);
  const uint lane = ITEM % lanes, groups = lanes / 16, count = 16 / groups;
  float sums[8] = {0, 0, 0, 0, 0, 0, 0, 0};
  for (uint e = 0; e < count; e++) for (uint k = 0; k < depth; k++) {
    const uint row = is_rdna3 ? 2 * e + lane / 16 : lane / 16 * count + e;
    const uint group = is_rdna3 ? lane / 16 : k / run % groups, at = is_rdna3 ? k : k / run / groups * run + k % run;
    sums[e] += element(kind, warp, group * 16 + row, 0, at) * element(kind, warp, group * 16 + lane % 16, 1, at);
  }
  return vload8(0, sums);
}
#undef as_half2
#undef as_half4
#undef as_half8
#undef as_half16
#define as_half2(words) words
#define as_half4(words) words
#define as_half8(words) words
#define as_half16(words) words
#define __builtin_amdgcn_ds_bpermute(byte, word) read_lane(registers, LANES, word, (byte) / 4)
#define __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(a, b, c) (c + amd(registers, F16, a, b, 32, 16, 16, true))
#define __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(a, b, c) (c + amd(registers, BF16, as_uint8(a), as_uint8(b), 32, 16, 16, true))
#define __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32(sa, a, sb, b, c, clamps) (c + convert_int8(amd(registers, S8, PAD4(a), PAD4(b), 32, 16, 16, true)))
#define __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(a, b, c) (c + amd(registers, F16, PAD4(a), PAD4(b), 32, 16, 4, false))
#define __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12(a, b, c) (c + amd(registers, BF16, PAD4(a), PAD4(b), 32, 16, 4, false))
#define __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12(sa, a, sb, b, c, clamps) (c + convert_int8(amd(registers, S8, PAD2(a), PAD2(b), 32, 16, 8, false)))
#define __builtin_amdgcn_mfma_f32_16x16x16f16(a, b, c, x, y, z) (c + amd(registers, F16, PAD2(a), PAD2(b), 64, 16, 4, false).lo)
#define __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(a, b, c, x, y, z) (c + amd(registers, BF16, PAD2(a), PAD2(b), 64, 16, 4, false).lo)
#define __builtin_amdgcn_mfma_i32_16x16x16i8(a, b, c, x, y, z) (c + convert_int4(amd(registers, S8, PAD1(a), PAD1(b), 64, 16, 4, false).lo))
#define __builtin_amdgcn_mfma_i32_16x16x32_i8(a, b, c, x, y, z) (c + convert_int4(amd(registers, S8, PAD2(a), PAD2(b), 64, 32, 8, false).lo))

float packed_dot(__local uint *registers, int kind, uint a, uint b) {
  __local uint *own = registers + ITEM * WORDS;
  own[0] = a, own[8] = b;
  float total = 0;
  for (uint k = 0; k < (kind == S8 ? 4 : 2); k++) total += element(kind, own, 0, 0, k) * element(kind, own, 0, 1, k);
  return total;
}
#define __builtin_amdgcn_fdot2(a, b, c, clamps) (c + packed_dot(registers, F16, a, b))
#define __builtin_amdgcn_sdot4(a, b, c, clamps) (c + (int)packed_dot(registers, S8, a, b))

/* Intel. Lane l holds column l of B and of the sums, and its component m of A holds the l-th part of row m. */
float8 dpas(__local uint *registers, int kind, uint8 a, int8 b, uint lanes) {
  __local uint *warp = share(registers, lanes, a, as_uint8(b));
  const uint depth = kind == S8 ? 32 : 16, part = depth / lanes;
  float sums[8] = {0, 0, 0, 0, 0, 0, 0, 0};
  for (uint m = 0; m < 8; m++) for (uint k = 0; k < depth; k++) {
    sums[m] += element(kind, warp, k / part, 0, m * part + k % part) * element(kind, warp, ITEM % lanes, 1, k);
  }
  return vload8(0, sums);
}
#define BLOCK(p, i) (p)[ITEM % LANES + LANES * i]
#define BLOCK8(p) (BLOCK(p, 0), BLOCK(p, 1), BLOCK(p, 2), BLOCK(p, 3), BLOCK(p, 4), BLOCK(p, 5), BLOCK(p, 6), BLOCK(p, 7))
#define intel_sub_group_block_read8(p) (uint8)BLOCK8(p)
#define intel_sub_group_block_read_us8(p) (ushort8)BLOCK8(p)
#define DPAS_A_8(a) as_uint8(a)
#define DPAS_A_16(a) PAD4(a)
#define DPAS_OF(kind, a, b, lanes) dpas(registers, kind, DPAS_A_##lanes(a), b, lanes)
#define DPAS(kind, a, b, lanes) DPAS_OF(kind, a, b, lanes)
#define intel_sub_group_f16_f16_matrix_mad_k16(a, b, c) (c + DPAS(F16, a, b, LANES))
#define intel_sub_group_bf16_bf16_matrix_mad_k16(a, b, c) (c + DPAS(BF16, a, b, LANES))
#define intel_sub_group_i8_i8_matrix_mad_k32(a, b, c) (c + convert_int8(DPAS(S8, a, b, LANES)))

## `mma.sync`, from Turing on. Two instructions side by side make a fragment. Turing's are smaller still.
<%inherit file="fragments.mako"/>
<%namespace name="ptx" file="../ptx.mako"/>
<%namespace name="sub_groups" file="../sub_groups.mako"/>
<%
  is_turing = not unit.copies_async
  kind = {"i8": "s8", "split": "tf32"}.get(arithmetic, arithmetic)
  total, constraint = ("s32", "+r") if kind == "s8" else ("f32", "+f")
  shapes = {"f16": "m16n8k8", "s8": "m8n8k16"} if is_turing else {"f16": "m16n8k16", "bf16": "m16n8k16", "tf32": "m16n8k8", "s8": "m16n8k32"}
  instruction = f"mma.sync.aligned.{shapes[kind]}.row.col.{total}.{kind}.{kind}.{total}"
%>
% if not is_turing:
INLINE void clgen_ptx_mma(sum_t *sums, const uint4 a, const uint2 b) {
  asm volatile("${instruction} {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : "${constraint}"(sums[0]), "${constraint}"(sums[1]), "${constraint}"(sums[2]), "${constraint}"(sums[3])
               : "r"(a.s0), "r"(a.s1), "r"(a.s2), "r"(a.s3), "r"(b.s0), "r"(b.s1));
}

INLINE void clgen_multiply(sum_t *sums, const a_t a, const b_t b) {
  clgen_ptx_mma(sums, a, b.lo);
  clgen_ptx_mma(sums + 4, a, b.hi);
}
% elif kind == "f16":
INLINE void clgen_ptx_mma_k8(sum_t *sums, const uint2 a, const uint b) {
  asm volatile("${instruction} {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]) : "r"(a.s0), "r"(a.s1), "r"(b));
}

INLINE void clgen_multiply(sum_t *sums, const a_t a, const b_t b) {
  clgen_ptx_mma_k8(sums, a.lo, b.s0);
  clgen_ptx_mma_k8(sums + 4, a.lo, b.s2);
  clgen_ptx_mma_k8(sums, a.hi, b.s1);
  clgen_ptx_mma_k8(sums + 4, a.hi, b.s3);
}
% else:
INLINE void clgen_ptx_mma_m8(sum_t *sums, const uint a, const uint b) {
  asm volatile("${instruction} {%0, %1}, {%2}, {%3}, {%0, %1};" : "+r"(sums[0]), "+r"(sums[1]) : "r"(a), "r"(b));
}

INLINE void clgen_multiply(sum_t *sums, const a_t a, const b_t b) {
  EACH(k, 2) EACH(n, 2) {
    const uint2 rows = k ? a.hi : a.lo, columns = k ? b.odd : b.even;
    clgen_ptx_mma_m8(sums + 4 * n, rows.s0, n ? columns.s1 : columns.s0);
    clgen_ptx_mma_m8(sums + 4 * n + 2, rows.s1, n ? columns.s1 : columns.s0);
  }
}
% endif

INLINE uint clgen_ptx_shuffle(const uint word, const uint bits) {
${sub_groups.swap("nvidia")}
}
#define clgen_swap(word, bit) clgen_ptx_shuffle(word, bit)

<%block name="loads">
## Each lane gives the address of one line of one of four 8 × 8 matrices.
% for name, option in {"ldmatrix": "", "ldmatrix_trans": ".trans"}.items():
INLINE uint4 clgen_ptx_${name}(__local const uchar *line) {
  uint first, second, third, fourth;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4${option}.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(first), "=r"(second), "=r"(third), "=r"(fourth) : "r"((uint)(size_t)line) : "memory");
  return (uint4)(first, second, third, fourth);
}

% endfor
#define DOWN_FIRST(tile, byte, pitch) (tile + clgen_place(LANE % 16, byte + LANE / 16 * 16, pitch))
#define ACROSS_FIRST(tile, byte, pitch) (tile + clgen_place(LANE % 8 + LANE / 16 * 8, byte + LANE / 8 % 2 * 16, pitch))
#define clgen_load_a(tile, byte, pitch) clgen_ptx_ldmatrix(DOWN_FIRST(tile, byte, pitch))
#define clgen_load_b(tile, byte, pitch) clgen_ptx_ldmatrix(ACROSS_FIRST(tile, byte, pitch))
/* For tiles with a line for each step of the depth. */
#define clgen_load_a_transposed(tile, byte, pitch) clgen_ptx_ldmatrix_trans(ACROSS_FIRST(tile, byte, pitch))
#define clgen_load_b_transposed(tile, byte, pitch) clgen_ptx_ldmatrix_trans(DOWN_FIRST(tile, byte, pitch))
</%block>

<%block name="copies">
% if unit.copies_async:
  % for size in (4, 8, 16):
INLINE void clgen_ptx_copy_${size}(__local uchar *target, __global const void *source, const bool wanted) {
  ${ptx.copy("(uint)(size_t)target", "source", size, "wanted")};
}
#define clgen_copy_${size}(target, source, wanted) clgen_ptx_copy_${size}(target, source, wanted)

  % endfor
#define END_COPIES() ${ptx.end_copies()}
#define AWAIT_COPIES(pending) ${ptx.await_copies("pending")}
% else:
${parent.copies()}
% endif
</%block>

<%block name="arithmetic_on_sums">
% if unit.copies_async:
INLINE uint clgen_ptx_pack(const float low, const float high) {
  uint word;
  asm("cvt.rn.${arithmetic}x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  return word;
}
#define clgen_pack(low, high) clgen_ptx_pack(low, high)

/* native_exp2 spends two more instructions on results that 16 bits could not hold. */
INLINE float clgen_ptx_exp2(const float power) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(power));
  return result;
}
#define clgen_exp2(power) clgen_ptx_exp2(power)
% else:
${parent.arithmetic_on_sums()}
% endif
</%block>

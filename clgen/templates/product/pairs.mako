## What a product of a few rows adds to NVIDIA's fragments. clgen/kernels/product/pairs.py has the terms.
% for arithmetic in arithmetics:
INLINE uint clgen_ptx_fma_${arithmetic}(const uint a, const uint b, const uint c) {
  uint result;
  asm("fma.rn.${arithmetic}x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  return result;
}

% endfor
/* Given two constants, the compiler would spend two instructions. */
INLINE uint clgen_ptx_and_xor(const uint word, const uint mask, const uint flipped) {
  uint result;
  asm("lop3.b32 %0, %1, %2, %3, 0x6A;" : "=r"(result) : "r"(word), "r"(mask), "r"(flipped));
  return result;
}

/* A quad of lanes holds two rows of one factor and a column of the other. So each quad may be at a place of its own:
   the sums of its two lines lie on the diagonal, and the rest is never read. */
#define clgen_dot(sums, first, second, vector) clgen_ptx_mma(sums, (uint4)((first)[0], (second)[0], (first)[1], (second)[1]), (uint2)((vector)[0], (vector)[1]))
#define clgen_diagonal(sums, line) (LANE % 4 != LANE / 8 ? 0.0f : LANE & 4 ? (sums)[2 * (line) + 1] : (sums)[2 * (line)])

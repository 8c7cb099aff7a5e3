## Vega 20 and RDNA 2 have no matrix units, but one instruction adds the dot product of two words to a 32-bit sum.
## A lane holds two whole rows of `a` and four of `b`, so lanes exchange nothing, and a wavefront may have any size.
<%inherit file="amd.mako"/>
INLINE sum_t clgen_dot(const uint4 a, const uint4 b, sum_t sum) {
% for word in range(4):
  % if arithmetic == "i8":
  sum = __builtin_amdgcn_sdot4(a.s${word}, b.s${word}, sum, false);
  % else:
  sum = __builtin_amdgcn_fdot2(as_half2(a.s${word}), as_half2(b.s${word}), sum, false);
  % endif
% endfor
  return sum;
}

INLINE void clgen_multiply(sum_t *sums, const a_t a, const b_t b) {
  const uint4 rows[2] = {a.lo, a.hi}, columns[4] = {b.lo.lo, b.lo.hi, b.hi.lo, b.hi.hi};
  EACH(e, 8) sums[e] = clgen_dot(rows[e / 4], columns[e % 4], sums[e]);
}

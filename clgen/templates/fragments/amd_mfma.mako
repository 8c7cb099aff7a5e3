## CDNA 2 and 3, in wavefronts of 64.
<%inherit file="amd.mako"/>
<% total = "int" if arithmetic == "i8" else "float" %>
INLINE void clgen_multiply(sum_t *sums, const a_t a, const b_t b) {
  ${total}4 all = ${self.vector(total, "sums", 0, 4)};
% if arithmetic == "f16":
  all = __builtin_amdgcn_mfma_f32_16x16x16f16(as_half4(b), as_half4(a), all, 0, 0, 0);
% elif arithmetic == "bf16":
  all = __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(as_short4(b), as_short4(a), all, 0, 0, 0);
% else:
  #ifdef __gfx90a__
  all = __builtin_amdgcn_mfma_i32_16x16x16i8(b.s0, a.s0, all, 0, 0, 0);
  all = __builtin_amdgcn_mfma_i32_16x16x16i8(b.s1, a.s1, all, 0, 0, 0);
  #else
  all = __builtin_amdgcn_mfma_i32_16x16x32_i8(as_long(b), as_long(a), all, 0, 0, 0);
  #endif
% endif
  ${self.scatter("all", "sums", 0, 4)}
}

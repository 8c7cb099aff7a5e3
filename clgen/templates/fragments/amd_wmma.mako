## RDNA 3 and 4, in wavefronts of 32. On RDNA 3 both halves of a wavefront hold the whole of each factor.
<%inherit file="amd.mako"/>
<%
  count = unit.a.count
  builtin = "__builtin_amdgcn_wmma_{}_16x16x16_{}_w32" + "_gfx12" * (count == 8)
  total = "int" if arithmetic == "i8" else "float"
%>
INLINE void clgen_multiply(sum_t *sums, const a_t a, const b_t b) {
  ${total}8 all = ${self.vector(total, "sums", 0, 8)};
% if arithmetic == "i8":
  % for half in ("lo", "hi"):
  all = ${builtin.format("i32", "iu8")}(true, as_int${count // 4}(b.${half}), true, as_int${count // 4}(a.${half}), all, false);
  % endfor
% else:
<% factor = f"as_{'half' if arithmetic == 'f16' else 'short'}{count}" %>\
  all = ${builtin.format("f32", arithmetic)}(${factor}(b), ${factor}(a), all);
% endif
  ${self.scatter("all", "sums", 0, 8)}
}

<%block name="chaining">
% if unit.a.count == unit.sums.count:
${parent.chaining()}
% else:
/* One half of the wavefront has the even columns of the sums, and the other the odd ones. */
INLINE a_t clgen_chain(const float *sums) {
  uint words[8];
  EACH(at, 4) {
    const uint own = clgen_pack(sums[2 * at], sums[2 * at + 1]), other = clgen_swap(own, 16);
    const uint even = LANE < 16 ? own : other, odd = LANE < 16 ? other : own;
    words[2 * at] = (even & 0xFFFF) | odd << 16;
    words[2 * at + 1] = even >> 16 | (odd & 0xFFFF0000);
  }
  return ${self.vector("uint", "words", 0, 8)};
}
% endif
</%block>

## DPAS, in the device's smallest sub-groups. It takes our `b` first, eight columns at a time, which leaves each lane
## one row of our sums. Older compilers have these instructions, but do not declare their functions.
<%inherit file="fragments.mako"/>
<%
  total = "int" if arithmetic == "i8" else "float"
  function = f"intel_sub_group_{arithmetic}_{arithmetic}_matrix_mad_k{32 if arithmetic == 'i8' else 16}"
  columns = "int8" if unit.lanes == 8 else "short8"
%>
/* clgen_build_option -cl-intel-256-GRF-per-thread */
${total}8 __attribute__((overloadable)) ${function}(${columns} a, int8 b, ${total}8 sums);

INLINE void clgen_multiply(sum_t *sums, const a_t a, const b_t b) {
% for first, half in ((0, "lo"), (8, "hi")):
  const ${total}8 ${half} = ${function}(as_${columns}(b.${half}), as_int8(a), ${self.vector(total, "sums", first, 8)});
  ${self.scatter(half, "sums", first, 8)}
% endfor
}

<%block name="place">
/* Each 32 bytes of eight lines lie together, as one block read wants them. */
INLINE uint clgen_place(const uint line, const uint byte, const uint pitch) {
  return line / 8 * 8 * pitch + byte / 32 * 256 + line % 8 * 32 + byte % 32;
}
</%block>

<%block name="loads">
${self.load("a", unit.a)}
<% word, read = ("uint", "intel_sub_group_block_read8") if unit.lanes == 8 else ("ushort", "intel_sub_group_block_read_us8") %>
${word}8 __attribute__((overloadable)) ${read}(__local const ${word} *first);

INLINE b_t clgen_load_b(__local const uchar *tile, const uint byte, const uint pitch) {
  const ${word}8 low = ${read}((__local const ${word} *)(tile + clgen_place(0, byte, pitch)));
  const ${word}8 high = ${read}((__local const ${word} *)(tile + clgen_place(8, byte, pitch)));
  return as_uint${unit.b.words}((${word}16)(low, high));
}
</%block>

<%def name="attributes()">__attribute__((intel_reqd_sub_group_size(LANES)))</%def>

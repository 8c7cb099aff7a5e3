## Division by a size that is a kernel argument. GPUs have no integer divider, so the host sends a reciprocal.

<%def name="quotient(dtype)">
int ${dtype.function("quotient")}(const int position, const uint multiplier, const int shift) {
  return (mul_hi((uint)position, multiplier) + (uint)position) >> shift;
}
</%def>

## Mesa 22.3 gives a wrong answer when `(long)value` is compared with a constant. It does not see through this form.
<%def name="widen(dtype)">
long ${dtype.function("widen")}(const int value) {
  return upsample(value >> 31, (uint)value);
}
</%def>

## Entry `byte` of a table with one word in every `pitch`, which is below 64. `byte` starts at bit `place` of `word`.
<%def name="entry_for(dtype)">
uint ${dtype.function("entry_for")}(__local const uint *table, const uint pitch, const uint word, const int place) {
  #ifdef CLGEN_AMPERE
  uint address;  /* one instruction cuts the byte out, scales it and adds it */
  asm("dp4a.u32.u32 %0, %1, %2, %3;" : "=r"(address) : "r"(word), "r"(4 * pitch << place), "r"((uint)(size_t)table));
  return *(__local const uint *)(size_t)address;
  #else
  return table[(word >> place & 255) * pitch];
  #endif
}
</%def>

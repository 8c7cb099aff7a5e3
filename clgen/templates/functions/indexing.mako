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

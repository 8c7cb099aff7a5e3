## 16-bit floats are stored as their bits, so they need no extension.
## On Hopper, one instruction rounds to bfloat16, and the compiler would move a ushort8 in two halves.

<%def name="decode(dtype)">
float ${dtype.function("decode")}(const ushort bits) {
% if dtype.name == "bfloat16":
  return as_float((uint)bits << 16);
% else:
  return vload_half(0, (const __private half *)&bits);
% endif
}
</%def>

<%def name="encode(dtype)">
ushort ${dtype.function("encode")}(const float value) {
% if dtype.name == "bfloat16":
  #ifdef CLGEN_HOPPER
  ushort bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
  #else
  /* Round to nearest even. The carry could turn a NaN into infinity or zero. */
  const uint bits = as_uint(value);
  return isnan(value) ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
  #endif
% else:
  ushort bits;
  vstore_half_rte(value, 0, (__private half *)&bits);
  return bits;
% endif
}
</%def>

<%def name="load_eight(dtype)">
ushort8 ${dtype.function("load_eight")}(__global const ushort8 *source) {
  #ifdef CLGEN_HOPPER
  const uint4 pairs = *(__global const uint4 *)source;
  return (ushort8)(${", ".join(f"(ushort)pairs.s{at}, (ushort)(pairs.s{at} >> 16)" for at in range(4))});
  #else
  return *source;
  #endif
}
</%def>

<%def name="store_eight(dtype)">
void ${dtype.function("store_eight")}(__global ushort8 *target, const ushort8 bits) {
  #ifdef CLGEN_HOPPER
  *(__global uint4 *)target = (uint4)(${", ".join(f"upsample(bits.s{at + 1}, bits.s{at})" for at in range(0, 8, 2))});
  #else
  *target = bits;
  #endif
}
</%def>

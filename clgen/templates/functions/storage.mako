## 16-bit floats are stored as their bits, so they need no extension. A `half *` may alias only characters.
## From NVIDIA's Ampere on, one instruction rounds to bfloat16, and the compiler would move a ushort8 in two halves.
## PoCL 3.0 can lose a value that `vstore_half` passes through private memory, so there float16 is converted by hand.
## It also calls built-in functions without inlining them, and either those or a branch would keep it from using vectors.

<%def name="decode(dtype)">
float ${dtype.function("decode")}(const ushort bits) {
% if dtype.name == "bfloat16":
  return as_float((uint)bits << 16);
% else:
  #ifdef CLGEN_POCL
  const uint size = bits & 0x7FFF, widened = (size << 13) + (size < 0x7C00 ? 0x38000000 : 0x70000000);
  const uint subnormal = as_uint((int)size * 0x1p-24f), is_subnormal = as_int(size - 0x400) >> 31;
  return as_float((uint)(bits & 0x8000) << 16 | (subnormal & is_subnormal) | (widened & ~is_subnormal));
  #else
  const uchar2 bytes = as_uchar2(bits);
  return vload_half(0, (const __private half *)&bytes);
  #endif
% endif
}
</%def>

## For float16. Told so, NVIDIA's GPUs convert either half where it lies.
<%def name="decode_in_word(dtype)">
float ${dtype.function("decode_in_word")}(const uint word, const int place) {
  #ifdef CLGEN_AMPERE
  float low, high;
  asm("{ .reg .b16 low, high; mov.b32 {low, high}, %2; cvt.f32.f16 %0, low; cvt.f32.f16 %1, high; }" : "=f"(low), "=f"(high) : "r"(word));
  return place ? high : low;
  #else
  return ${dtype.decode("word >> place")};
  #endif
}
</%def>

<%def name="encode(dtype)">
ushort ${dtype.function("encode")}(const float value) {
% if dtype.name == "bfloat16":
  #ifdef CLGEN_AMPERE
  ushort bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
  #else
  /* Round to nearest even. The carry could turn a NaN into infinity or zero. */
  const uint bits = as_uint(value), rounded = bits + 0x7FFF + (bits >> 16 & 1);
  #ifdef CLGEN_POCL
  return ((bits & 0x7FFFFFFF) > 0x7F800000 ? 0x7FC00000 : rounded) >> 16;
  #else
  return isnan(value) ? 0x7FC0 : rounded >> 16;
  #endif
  #endif
% else:
  #ifdef CLGEN_POCL
  const uint size = as_uint(value) & 0x7FFFFFFF;
  const uint rounded = (size - 0x38000000 + 0xFFF + (size >> 13 & 1)) >> 13, normal = rounded < 0x7C00 ? rounded : 0x7C00;
  const uint subnormal = as_uint(as_float(size) + 0.5f) - 0x3F000000;  /* floats near a half have float16's smallest step */
  const uint finite = size < 0x38800000 ? subnormal : normal;
  return (as_uint(value) >> 16 & 0x8000) | (size > 0x7F800000 ? 0x7E00 : finite);
  #else
  uchar2 bytes;
  vstore_half_rte(value, 0, (__private half *)&bytes);
  return as_ushort(bytes);
  #endif
% endif
}
</%def>

## NVIDIA's GPUs convert a pair several times as fast as a single value, and its upper bfloat16 needs no shift.
<%def name="rounded(dtype)">
float ${dtype.function("rounded")}(const float value) {
  #ifdef CLGEN_AMPERE
  uint pair;
% if dtype.name == "bfloat16":
  asm("cvt.rn.bf16x2.f32 %0, %1, 0f00000000;" : "=r"(pair) : "f"(value));
  return as_float(pair);
% else:
  asm("cvt.rn.f16x2.f32 %0, 0f00000000, %1;" : "=r"(pair) : "f"(value));
  return ${dtype.decode("pair")};
% endif
  #else
  return ${dtype.decode(dtype.encode("value"))};
  #endif
}
</%def>

<%def name="load_eight(dtype)">
ushort8 ${dtype.function("load_eight")}(__global const ushort8 *source) {
  #ifdef CLGEN_AMPERE
  const uint4 pairs = *(__global const uint4 *)source;
  return (ushort8)(${", ".join(f"(ushort)pairs.s{at}, (ushort)(pairs.s{at} >> 16)" for at in range(4))});
  #else
  return *source;
  #endif
}
</%def>

<%def name="store_eight(dtype)">
void ${dtype.function("store_eight")}(__global ushort8 *target, const ushort8 bits) {
  #ifdef CLGEN_AMPERE
  *(__global uint4 *)target = (uint4)(${", ".join(f"upsample(bits.s{at + 1}, bits.s{at})" for at in range(0, 8, 2))});
  #else
  *target = bits;
  #endif
}
</%def>

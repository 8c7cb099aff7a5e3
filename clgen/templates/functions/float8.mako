## 8-bit floats. No step makes a denormal float32, which a device may flush to zero.
## PoCL does not vectorise the arithmetic that widens them, and is several times as fast with a table.
##
##   e5m2     float16's upper byte
##   e4m3fn   no infinity; NaN has all seven bits of the magnitude set
##   fnuz     no infinity and no negative zero, whose code, 0x80, is the only NaN
<%!
import ml_dtypes
import numpy as np

from clgen.ir import dtypes
%>

<%def name="widen_byte(dtype)">
<% info, table = ml_dtypes.finfo(dtype.numpy), f"clgen_{dtype.name}_values" %>
#ifdef CLGEN_POCL
__constant uint ${table}[256] = {
% for row in np.arange(256, dtype=np.uint8).view(dtype.numpy).astype(np.float32).view(np.uint32).reshape(-1, 8):
${", ".join(map(hex, row))},
% endfor
};
#endif
float ${dtype.function("widen_byte")}(const uchar bits) {
  #ifdef CLGEN_POCL
  return as_float(${table}[bits]);
  #else
% if dtype is dtypes.float8_e5m2:
  return ${dtypes.float16.decode("bits << 8")};
% elif dtype.numpy == dtypes.float8_e4m3fn.numpy:
  return ${dtype.decode_in("bits", 0)};
% else:
  /* Read as a normal number, a subnormal one lies halfway between its value and the smallest normal number. */
  const float normal = as_float(((uint)(bits & 0x7F) << ${23 - info.nmant}) + ${hex(126 + info.minexp << 23)});
  const float size = min(normal, 2 * normal - 0x1p${info.minexp}f);
  return bits == 0x80 ? NAN : as_float(as_uint(size) | (uint)(bits & 0x80) << 24);
% endif
  #endif
}
</%def>

## e4m3fn is a float16 with one more exponent bit, which only a NaN's carry sets. Two bytes of a word share that work.
<%def name="widen_in_word(dtype)">
float ${dtype.function("widen_in_word")}(const uint word, const int place) {
  const uint pair = place & 8 ? word : word << 8, sizes = pair & 0x7F007F00, carries = sizes + 0x01000100;
  #ifdef CLGEN_AMPERE
  uint halves;  /* the same steps, of which the compiler would make half as many again */
  asm("lop3.b32 %0, %1, %2, 0x80008000, 0xF8;" : "=r"(halves) : "r"(sizes), "r"(carries));
  asm("lop3.b32 %0, %1, %2, 0x80008000, 0xF8;" : "=r"(halves) : "r"(halves >> 1), "r"(pair));
  asm("mul.rn.f16x2 %0, %0, %1;" : "+r"(halves) : "r"(0x5C005C00));
  return ${dtypes.float16.decode_in("halves", "place & 16")};
  #else
  const uint halves = (sizes | (carries & 0x80008000)) >> 1 | (pair & 0x80008000);
  return ${dtypes.float16.decode_in("halves", "place & 16")} * 256.0f;
  #endif
}
</%def>

<%def name="round_to_byte(dtype)">
<%
  info = ml_dtypes.finfo(dtype.numpy)
  dropped = 23 - info.nmant
  coarse = f"0x1p{info.minexp + dropped}f"  # floats near it have the subnormal numbers' step
%>
uchar ${dtype.function("round_to_byte")}(const float value) {
  const uint size = as_uint(value) & 0x7FFFFFFF, sign = as_uint(value) >> 24 & 0x80;
  const uint rounded = size + ${hex(2 ** (dropped - 1) - 1)} + (size >> ${dropped} & 1);
  const uint normal = (rounded - ${hex(126 + info.minexp << 23)}) >> ${dropped};
  const uint subnormal = as_uint(fabs(value) + ${coarse}) - as_uint(${coarse});
  const uint code = size < ${hex(127 + info.minexp << 23)} ? subnormal : normal;
% if dtype.name.endswith("fnuz"):
  return code > 0x7F ? 0x80 : code ? sign | code : 0;
% else:
<% overflow = "0x7C" if dtype is dtypes.float8_e5m2 else "0x7E" if dtype.saturates else "0x7F" %>
  return sign | (isnan(value) ? 0x7F : min(code, ${overflow}u));
% endif
}
</%def>

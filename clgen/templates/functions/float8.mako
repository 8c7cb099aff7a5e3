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
<% info, from_float16, table = ml_dtypes.finfo(dtype.numpy), dtypes.float16.function("decode"), f"clgen_{dtype.name}_values" %>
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
  return ${from_float16}(bits << 8);
% elif dtype.numpy == dtypes.float8_e4m3fn.numpy:
  /* A float16 with one more exponent bit, which holds a copy of the sign. Only a NaN's carry flips that copy. */
  const uint shifted = (uint)as_char(bits) << 7;
  return ${from_float16}(shifted ^ ((shifted + 0x80) & 0x4000)) * 256.0f;
% else:
  /* Read as a normal number, a subnormal one lies halfway between its value and the smallest normal number. */
  const float normal = as_float(((uint)(bits & 0x7F) << ${23 - info.nmant}) + ${hex(126 + info.minexp << 23)});
  const float size = min(normal, 2 * normal - 0x1p${info.minexp}f);
  return bits == 0x80 ? NAN : as_float(as_uint(size) | (uint)(bits & 0x80) << 24);
% endif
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

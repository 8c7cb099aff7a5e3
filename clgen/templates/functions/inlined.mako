## PoCL 3.0 calls built-in functions without inlining them, which keeps a kernel from using vectors. There, the commonest
## are computed in float32 without a branch, to within 3 ulp.
<%!
import math

import numpy as np

from clgen.ir.dtypes import float32
from clgen.ir.expressions.series import horner

# The logarithm of erfc(1 + x), for x up to 3. Beyond that erf rounds to 1.
LOG_ERFC = np.polynomial.Chebyshev.interpolate(np.vectorize(lambda x: math.log(math.erfc(1 + x))), 9, (0, 3))
%>

<%def name="inlined(dtype, name, built_in=None)">
${dtype.c_type} ${dtype.function(name)}(const ${dtype.c_type} x) {
% if dtype is float32:
  #ifdef CLGEN_POCL
  ${caller.body()}
  #else
% endif
  return ${built_in or name}(x);
% if dtype is float32:
  #endif
% endif
}
</%def>

## Declares the integer `power`, and `excess`: exp(x) is (1 + excess) 2 ^ power. Adding 1.5 × 2²³ rounds to an integer.
<%def name="split_exponential(x)">
const float shifted = ${x} * M_LOG2E_F + 0x1.8p23f, whole = shifted - 0x1.8p23f;
const float rest = ${x} - whole * 0x1.62ep-1f - whole * ${float32.literal(math.log(2) - float.fromhex("0x1.62ep-1"))};
const float excess = rest + rest * rest * ${horner(float32, [1 / math.factorial(n) for n in range(2, 9)], "rest")};
const int power = as_int(shifted) - 0x4B400000;
</%def>

<%def name="fabs(dtype)">
<%self:inlined dtype="${dtype}" name="fabs">return as_float(as_uint(x) & 0x7FFFFFFF);</%self:inlined>
</%def>

<%def name="real_exp(dtype)">
<%self:inlined dtype="${dtype}" name="real_exp" built_in="exp">
const float below = x > 89 ? 89 : x, within = below < -104 ? -104 : below;
${split_exponential("within")}
/* In two factors, since the power alone may be out of range. */
const uint first = power >> 1, second = power - first;
return (1 + excess) * as_float(first + 127 << 23) * as_float(second + 127 << 23);
</%self:inlined>
</%def>

<%def name="real_tanh(dtype)">
<%self:inlined dtype="${dtype}" name="real_tanh" built_in="tanh">
const float size = ${float32.function("fabs")}(x), twice = size > 10 ? 20 : 2 * size;
${split_exponential("twice")}
const float scale = as_float((uint)power + 127 << 23), above_one = excess * scale + (scale - 1);
return as_float(as_uint(above_one / (above_one + 2)) | as_uint(x) & 0x80000000);
</%self:inlined>
</%def>

<%def name="erf(dtype)">
<%self:inlined dtype="${dtype}" name="erf">
<% series = [(-1) ** n * 2 / (math.sqrt(math.pi) * math.factorial(n) * (2 * n + 1)) for n in range(11)] %>
const float size = ${float32.function("fabs")}(x), square = x * x, beyond = size > 4 ? 3 : size - 1;
const float near = size * ${horner(float32, series, "square")};
const float far = 1 - ${float32.function("real_exp")}${horner(float32, LOG_ERFC.convert(kind=np.polynomial.Polynomial).coef, "beyond")};
return as_float(as_uint(size < 1 ? near : far) | as_uint(x) & 0x80000000);
</%self:inlined>
</%def>

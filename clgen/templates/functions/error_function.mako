## Relatives of the error function. scripts/fit_special_functions.py defines each `fitted` part.
<%!
import math
from clgen.ir.expressions.series import fitted
%>

<%def name="erfcx(dtype)">
<% T = dtype.c_type %>
${T} ${dtype.function("erfcx")}(const ${T} x) {
  if (x < -27) return INFINITY;
  ${fitted(dtype, "erfcx", "4 / (4 + fabs(x))")}
  const ${T} right = erfcx / (${dtype.literal(0.5)} + fabs(x)), square = x * x;
  /* The exponential would magnify the square's rounding error, which fma recovers. */
  return x < 0 ? 2 * exp(square) * (1 + fma(x, x, -square)) - right : right;
}
</%def>

## How many deviations out a normal distribution has `mass` left, which is at most an eighth.
<%def name="normal_tail(dtype)">
<% T = dtype.c_type %>
${T} ${dtype.function("normal_tail")}(const ${T} mass) {
  if (mass == 0) return INFINITY;
  const ${T} radius = sqrt(-2 * log(mass));
  ${fitted(dtype, "normal_tail", "log(radius)")}
  return radius * normal_tail;
}
</%def>

<%def name="erfinv_centre(dtype)">
<% T = dtype.c_type %>
${T} ${dtype.function("erfinv_centre")}(const ${T} y) {
  ${fitted(dtype, "erfinv_centre", "y * y")}
  return y * erfinv_centre;
}
</%def>

<%def name="erfinv(dtype)">
<% T = dtype.c_type %>
${T} ${dtype.function("erfinv")}(const ${T} y) {
  if (4 * fabs(y) <= 3) return ${dtype.function("erfinv_centre")}(y);
  return copysign(${dtype.function("normal_tail")}((1 - fabs(y)) / 2) * ${dtype.literal(math.sqrt(0.5))}, y);
}
</%def>

<%def name="ndtri(dtype)">
<% T = dtype.c_type %>
${T} ${dtype.function("ndtri")}(const ${T} p) {
  const ${T} y = 2 * p - 1;
  if (4 * fabs(y) <= 3) return ${dtype.function("erfinv_centre")}(y) * ${dtype.literal(math.sqrt(2))};
  return copysign(${dtype.function("normal_tail")}(y < 0 ? p : 1 - p), y);
}
</%def>

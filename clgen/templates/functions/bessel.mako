## Bessel and Airy functions. scripts/fit_special_functions.py defines each `fitted` part.
<%!
import math
from clgen.ir.expressions.series import fitted
%>

<%def name="scaled_bessel_i0(dtype)">
<% T = dtype.c_type %>
${T} ${dtype.function("scaled_bessel_i0")}(const ${T} x) {
  ${fitted(dtype, "scaled_i0", "4 / (4 + fabs(x))")}
  return x == 0 ? 1 : scaled_i0 * rsqrt(1 + fabs(x));
}
</%def>

<%def name="scaled_bessel_i1(dtype)">
<% T = dtype.c_type %>
${T} ${dtype.function("scaled_bessel_i1")}(const ${T} x) {
  ${fitted(dtype, "scaled_i1", "4 / (4 + fabs(x))")}
  return isinf(x) ? 1 / x : scaled_i1 * (x / (1 + fabs(x))) * rsqrt(1 + fabs(x));
}
</%def>

<%def name="second_modified(dtype, order, is_scaled)">
<% T = dtype.c_type %>
${T} ${dtype.function(f"{'scaled_' * is_scaled}bessel_k{order}")}(const ${T} x) {
  if (x <= 0) return x == 0 ? INFINITY : NAN;
  if (x > 2) {
    ${fitted(dtype, f"far_k{order}", "1 / x")}
    return far_k${order} * rsqrt(x)${"" if is_scaled else " * exp(-x)"};
  }
  ${fitted(dtype, f"near_i{order}", "x * x")}
  ${fitted(dtype, f"near_k{order}", "x * x")}
  return (${"near_k1 / x + log(x / 2) * x * near_i1" if order else "near_k0 - log(x / 2) * near_i0"})${" * exp(x)" * is_scaled};
}
</%def>

<%def name="bessel_k0(dtype)">${second_modified(dtype, 0, False)}</%def>
<%def name="bessel_k1(dtype)">${second_modified(dtype, 1, False)}</%def>
<%def name="scaled_bessel_k0(dtype)">${second_modified(dtype, 0, True)}</%def>
<%def name="scaled_bessel_k1(dtype)">${second_modified(dtype, 1, True)}</%def>

## Far from zero, J + iY is a smooth envelope times exp(ix) / sqrt(x).
<%def name="envelope(dtype, order)">
${fitted(dtype, f"hankel{order}_real", "1 / fabs(x)")}
${fitted(dtype, f"hankel{order}_imaginary", "1 / fabs(x)")}
const ${dtype.c_type}2 envelope = (${dtype.c_type}2)(hankel${order}_real, hankel${order}_imaginary) * rsqrt(fabs(x));
</%def>

<%def name="first_kind(dtype, order)">
<% T = dtype.c_type %>
${T} ${dtype.function(f"bessel_j{order}")}(const ${T} x) {
  if (fabs(x) > 4) {
    ${envelope(dtype, order)}
    return (envelope.x * cos(x) - envelope.y * sin(fabs(x)))${" * sign(x)" * order};
  }
  ${fitted(dtype, f"near_j{order}", "x * x")}
  return ${"x * near_j1" if order else "x == 0 ? 1 : near_j0"};
}
</%def>

<%def name="second_kind(dtype, order)">
<% T, scale = dtype.c_type, dtype.literal(2 / math.pi) %>
${T} ${dtype.function(f"bessel_y{order}")}(const ${T} x) {
  if (x <= 0) return x == 0 ? -INFINITY : NAN;
  if (x > 4) {
    ${envelope(dtype, order)}
    return envelope.x * sin(x) + envelope.y * cos(x);
  }
  ${fitted(dtype, f"near_j{order}", "x * x")}
  ${fitted(dtype, f"near_y{order}", "x * x")}
% if order:
  return x * (near_y1 + ${scale} * log(x) * near_j1) - ${scale} / x;
% else:
  return near_y0 + ${scale} * log(x) * near_j0;
% endif
}
</%def>

<%def name="bessel_j0(dtype)">${first_kind(dtype, 0)}</%def>
<%def name="bessel_j1(dtype)">${first_kind(dtype, 1)}</%def>
<%def name="bessel_y0(dtype)">${second_kind(dtype, 0)}</%def>
<%def name="bessel_y1(dtype)">${second_kind(dtype, 1)}</%def>

<%def name="airy_ai(dtype)">
<% T = dtype.c_type %>
${T} ${dtype.function("airy_ai")}(const ${T} x) {
  if (!isfinite(x)) return NAN;
  if (fabs(x) <= 2) {
    ${fitted(dtype, "near_airy", "x")}
    return near_airy * exp(-x);
  }
  const ${T} root = sqrt(fabs(x)), phase = 2 * fabs(x) * root / 3;
  if (x > 0) {
    ${fitted(dtype, "airy_decay", "1 / phase")}
    return airy_decay * exp(-phase) * rsqrt(root);
  }
  ${fitted(dtype, "airy_real", "1 / phase")}
  ${fitted(dtype, "airy_imaginary", "1 / phase")}
  return (airy_real * cos(phase) + airy_imaginary * sin(phase)) * rsqrt(root);
}
</%def>

## Relatives of the gamma function. scripts/fit_special_functions.py defines each `fitted` part.
<%!
import math
from clgen.ir.expressions.series import BERNOULLI, fitted, horner

def bernoulli(dtype):
    """Enough pairs (2k, B2k) for an asymptotic series at 10 or beyond."""
    return [(2 * k, number) for k, number in enumerate(BERNOULLI[: 10 if dtype.itemsize == 8 else 4], 1)]
%>

<%def name="digamma(dtype)">
<% T, pi = dtype.c_type, dtype.literal(math.pi) %>
${T} ${dtype.function("digamma")}(const ${T} x) {
  if (x == 0) return -1 / x;
  if (x < 0 && x == floor(x)) return NAN;
  /* Reflect to the right, then step up to where the asymptotic series holds. */
  ${T} steps = x < 0 ? ${pi} / tan(${pi} * (x - rint(x))) : 0;
  ${T} far = x < 0 ? 1 - x : x;
  for (; far < 10; far++) steps += 1 / far;
  const ${T} small = 1 / (far * far);
  return log(far) - steps - (1 / far / 2 + small * ${horner(dtype, [b / n for n, b in bernoulli(dtype)], "small")});
}
</%def>

## Hurwitz's zeta function for positive q: ten terms, and the rest by the formula of Euler and Maclaurin.
<%def name="zeta_sum(dtype)">
<% T = dtype.c_type %>
${T} ${dtype.function("zeta_sum")}(const ${T} s, const ${T} q) {
  ${T} sum = 0;
  for (int k = 9; k >= 0; k--) sum += pow(q + k, -s);
  const ${T} far = q + 10, power = pow(far, 1 - s);
  if (power == 0) return sum;
  ${T} factor = s / far / far, rest = 1 / (s - 1) + 1 / far / 2;
% for n, number in bernoulli(dtype):
  rest += ${dtype.literal(number / math.factorial(n))} * factor;
  factor *= (s + ${n - 1}) / far * ((s + ${n}) / far);
% endfor
  return sum + power * rest;
}
</%def>

<%def name="zeta(dtype)">
<% T, total = dtype.c_type, dtype.function("zeta_sum") %>
${T} ${dtype.function("zeta")}(const ${T} s, const ${T} q) {
  if (s == 1) return INFINITY;
  if (s < 1) return NAN;
  if (q <= 0 && q == floor(q)) return INFINITY;
  if (q <= 0 && s != floor(s)) return NAN;
  if (isinf(q) || (isinf(s) && q > 1)) return NAN; /* as torch, though the limit is 0 */
  const ${T} right = ${total}(s, q < 0 ? q - floor(q) : q);
  if (!(q < 0)) return right;
  /* The terms with negative bases, mirrored, are the difference of two more sums. */
  const ${T} left = ${total}(s, ceil(q) - q) - ${total}(s, 1 - q);
  return s / 2 == floor(s / 2) ? right + left : right - left;
}
</%def>

<%def name="polygamma(dtype)">
<% T = dtype.c_type %>
${T} ${dtype.function("polygamma")}(const ${T} n, const ${T} x) {
  if (n == 0) return ${dtype.function("digamma")}(x);
  if (n == 1 && x == -INFINITY) return NAN;
  ${T} factor = -1;
  for (int k = 1; k <= n && k < 200; k++) factor *= -k;
  factor = n < 200 ? factor : (n / 2 == floor(n / 2) ? -INFINITY : INFINITY);
  return n == 1 && x == INFINITY ? 0 : factor * ${dtype.function("zeta")}(n + 1, x);
}
</%def>

## x / a - 1 - log(x / a), which cancels where x is near a.
<%def name="gamma_distance(dtype)">
<% T = dtype.c_type %>
${T} ${dtype.function("gamma_distance")}(const ${T} a, const ${T} x) {
  const ${T} excess = (x - a) / a;
  if (2 * fabs(excess) > 1) return excess - log(x / a);
  /* The logarithm is 2 atanh(ratio). */
  const ${T} ratio = excess / (2 + excess), square = ratio * ratio;
  return ratio * (excess - square * ${horner(dtype, [2 / (2 * k + 3) for k in range(2 * dtype.itemsize + 1)], "square")});
}
</%def>

## x^a exp(-x) / gamma(a + 1)
<%def name="gamma_weight(dtype)">
<% T = dtype.c_type %>
${T} ${dtype.function("gamma_weight")}(const ${T} a, const ${T} x) {
  if (a < 10) return x > 2000 ? 0 : pow(x, a) * exp(-x / 2) * exp(-x / 2) / tgamma(a + 1);
  const ${T} small = 1 / (a * a);
  const ${T} stirling = ${horner(dtype, [b / n / (n - 1) for n, b in bernoulli(dtype)], "small")} / a;
  return exp(-a * ${dtype.function("gamma_distance")}(a, x) - stirling) * rsqrt(a) * ${dtype.literal((2 * math.pi) ** -0.5)};
}
</%def>

## The regularised incomplete gamma functions, as the pair (lower, upper). The smaller is never found by subtraction.
<%def name="incomplete_gamma(dtype)">
<% T, epsilon = dtype.c_type, dtype.literal(dtype.epsilon / 2) %>
${T}2 ${dtype.function("incomplete_gamma")}(const ${T} a, const ${T} x) {
  if (a < 0 || x < 0 || (a == 0 && !(x > 0)) || (isinf(a) && isinf(x))) return (${T}2)(NAN);
  if (x == 0 || isinf(a)) return (${T}2)(0, 1);
  if (a == 0 || isinf(x)) return (${T}2)(1, 0);
  if (isnan(a) || isnan(x)) return (${T}2)(NAN);
  const ${T} excess = (x - a) / a;
  if (a > ${100000 if dtype.itemsize == 8 else 200} && 2 * fabs(excess) < 1) {
    /* Temme's uniform expansion, where the other ways would take about sqrt(a) steps. */
    const ${T} exponent = a * ${dtype.function("gamma_distance")}(a, x), deviations = copysign(sqrt(exponent), excess);
    ${fitted(dtype, "temme0", "excess")}
    ${fitted(dtype, "temme1", "excess")}
    const ${T} rest = exp(-exponent) * rsqrt(a) * ${dtype.literal((2 * math.pi) ** -0.5)} * (temme0 + temme1 / a);
    return (${T}2)(erfc(-deviations) / 2 - rest, erfc(deviations) / 2 + rest);
  }
  if (a < 1 && x < 1) {
    ${T} term = 1, sum = 0;
    for (int n = 1; n < ${3 * dtype.itemsize}; n++) {
      term *= -x / n;
      sum += term / (a + n);
    }
    ${fitted(dtype, "lgamma_near_one", "a")}
    const ${T} leading = pow(x, a) * exp(-a * lgamma_near_one);
    return (${T}2)(leading * (1 + a * sum), -expm1(a * (log(x) - lgamma_near_one)) - leading * a * sum);
  }
  const ${T} weight = ${dtype.function("gamma_weight")}(a, x);
  if (x < a || weight == 0) {
    ${T} term = 1, sum = 1;
    for (int n = 1; x < a && term > ${epsilon} * sum / 8; n++) {
      term *= x / (a + n);
      sum += term;
    }
    return x < a ? (${T}2)(weight * sum, 1 - weight * sum) : (${T}2)(1, 0);
  }
  /* Legendre's continued fraction, as a sum of the differences between its convergents. */
  ${T} ratio = 1 / (x - a + 1), step = ratio, fraction = ratio;
  for (int n = 1; n < 10000 && fabs(step) > ${epsilon} * fraction / 8; n++) {
    const ${T} pull = n * (n - a) * ratio;
    ratio = 1 / (x - a + (2 * n + 1) - pull);
    step *= pull * ratio;
    fraction += step;
  }
  return (${T}2)(1 - weight * a * fraction, weight * a * fraction);
}
</%def>

<%def name="igamma(dtype)">
<% T = dtype.c_type %>
${T} ${dtype.function("igamma")}(const ${T} a, const ${T} x) {
  return ${dtype.function("incomplete_gamma")}(a, x).x;
}
</%def>

<%def name="igammac(dtype)">
<% T = dtype.c_type %>
${T} ${dtype.function("igammac")}(const ${T} a, const ${T} x) {
  return ${dtype.function("incomplete_gamma")}(a, x).y;
}
</%def>

## Sums the body's `integrand` over u from 0 to infinity, by the rule u = reach exp(t - exp(-t)) of Takahasi and Mori.
## It takes a fixed time, for any integrand that has mostly decayed within `reach`.
<%def name="integrate(dtype)">
<% T, steps = dtype.c_type, 12 %>
${T} integral = 0;
for (int node = ${-4 * steps}; node <= ${9 * steps // 2}; node++) {
  const ${T} t = node * ${dtype.literal(1 / steps)}, squeeze = exp(-t), u = reach * exp(t - squeeze);
  ${caller.body()}
  integral += integrand * u * (1 + squeeze) * ${dtype.literal(1 / steps)};
}
</%def>

## A draw's slope is the derivative of the density by the parameter, integrated over one tail, over the density at the draw.
## The tail is the one away from the mode, in the logarithm of the draw, where the density is log-concave.
<%def name="gamma_draw_slope(dtype)">
<% T = dtype.c_type %>
${T} ${dtype.function("gamma_draw_slope")}(const ${T} a, const ${T} x) {
  if (x == 0) return 0;
  const ${T} side = x < a + 1 ? -1 : 1, excess = log(x) - ${dtype.function("digamma")}(a);
  const ${T} reach = 1 / (side < 0 ? fdim(a, x) + fmin(a, sqrt(a)) : x - a + sqrt(x));
  <%self:integrate dtype="${dtype}">
  const ${T} integrand = (excess + side * u) * exp(a * side * u - x * expm1(side * u));
  </%self:integrate>
  return side * x * integral;
}
</%def>

## The same in the logit of the draw. `near` is its distance from the end that the tail runs to.
<%def name="beta_draw_slope(dtype)">
<% T, digamma = dtype.c_type, dtype.function("digamma") %>
${T} ${dtype.function("beta_draw_slope")}(const ${T} a, const ${T} total, const ${T} x) {
  if (x == 0) return 0;
  const bool is_lower = x * (total + 2) < a + 1;
  const ${T} near = is_lower ? x : 1 - x, power = is_lower ? a : total - a;
  const ${T} excess = log(x) - (${digamma}(a) - ${digamma}(total));
  const ${T} reach = 1 / (fdim(power, total * near) + fmin(power, sqrt(a * (total - a) / total)));
  <%self:integrate dtype="${dtype}">
  const ${T} bend = log1p(near * expm1(-u));
  const ${T} integrand = (excess - bend - (is_lower ? u : 0)) * exp(-power * u - total * bend);
  </%self:integrate>
  return (is_lower ? -x : x) * integral;
}
</%def>

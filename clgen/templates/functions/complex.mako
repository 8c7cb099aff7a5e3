## A complex number is a pair: x is the real part, y the imaginary part.

<%def name="multiply(dtype)">
<% T = dtype.c_type %>
${T} ${dtype.function("multiply")}(const ${T} a, const ${T} b) {
  return (${T})(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);
}
</%def>

## exp(x) z for a large x, in two factors, since exp(x) alone may overflow where a part of the product does not.
<%def name="grown(dtype)">
<% T, R = dtype.c_type, dtype.real.c_type %>
${T} ${dtype.function("grown")}(const ${R} x, const ${T} z) {
  const ${R} root = exp(x / 2);
  return (${T})(z.x * root * root, z.y == 0 ? z.y : z.y * root * root);
}
</%def>

<%def name="exp(dtype)">
<% T = dtype.c_type %>
${T} ${dtype.function("exp")}(const ${T} z) {
  if (z.y == 0) return (${T})(exp(z.x), z.y);
  if (z.x == -INFINITY && !isfinite(z.y)) return ${dtype.zero};
  const ${T} turn = (${T})(cos(z.y), sin(z.y));
  return z.x > 80 ? ${dtype.function("grown")}(z.x, turn) : exp(z.x) * turn;
}
</%def>

<%def name="log(dtype)">
<% T = dtype.c_type %>
${T} ${dtype.function("log")}(const ${T} z) {
  return (${T})(log(hypot(z.x, z.y)), atan2(z.y, z.x));
}
</%def>


## A complex number is a pair: x is the real part, y the imaginary part.

<%def name="multiply(dtype)">
<% T = dtype.c_type %>
${T} ${dtype.function("multiply")}(const ${T} a, const ${T} b) {
  return (${T})(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);
}
</%def>

<%def name="exp(dtype)">
<% T = dtype.c_type %>
${T} ${dtype.function("exp")}(const ${T} z) {
  if (z.y == 0) return (${T})(exp(z.x), z.y);
  return exp(z.x) * (${T})(cos(z.y), sin(z.y));
}
</%def>

<%def name="log(dtype)">
<% T = dtype.c_type %>
${T} ${dtype.function("log")}(const ${T} z) {
  return (${T})(log(hypot(z.x, z.y)), atan2(z.y, z.x));
}
</%def>


## Complex forms of the elementary functions. `z.yx` mirrors in the diagonal, which turns each circular function into
## its hyperbolic twin. The inverses follow Kahan's square-root formulas, which put the branch cuts where C has them.

<%def name="expm1(dtype)">
<% T, R = dtype.c_type, dtype.real.c_type %>
${T} ${dtype.function("expm1")}(const ${T} z) {
  const ${R} half_sine = sin(z.y / 2);
  return (${T})(expm1(z.x) * cos(z.y) - 2 * half_sine * half_sine, exp(z.x) * sin(z.y));
}
</%def>

<%def name="log1p(dtype)">
<% T = dtype.c_type %>
${T} ${dtype.function("log1p")}(const ${T} z) {
  /* Near zero, 1 + z has lost the digits that matter. */
  if (4 * hypot(z.x, z.y) < 1) return (${T})(log1p(z.x * (2 + z.x) + z.y * z.y) / 2, atan2(z.y, 1 + z.x));
  return ${dtype.function("log")}((${T})(1 + z.x, z.y));
}
</%def>

<%def name="exp2(dtype)">
<% T = dtype.c_type %>
${T} ${dtype.function("exp2")}(const ${T} z) {
  return ${dtype.function("exp")}(z * log((${dtype.real.c_type})2));
}
</%def>

<%def name="log2(dtype)">
<% T = dtype.c_type %>
${T} ${dtype.function("log2")}(const ${T} z) {
  return ${dtype.function("log")}(z) / log((${dtype.real.c_type})2);
}
</%def>

<%def name="log10(dtype)">
<% T = dtype.c_type %>
${T} ${dtype.function("log10")}(const ${T} z) {
  return ${dtype.function("log")}(z) / log((${dtype.real.c_type})10);
}
</%def>

<%def name="rsqrt(dtype)">
<% T = dtype.c_type %>
${T} ${dtype.function("rsqrt")}(const ${T} z) {
  return ${dtype.function("divide")}(${dtype.one}, ${dtype.function("sqrt")}(z));
}
</%def>

<%def name="sinh(dtype)">
<% T = dtype.c_type %>
${T} ${dtype.function("sinh")}(const ${T} z) {
  if (fabs(z.x) > 80) return ${dtype.function("grown")}(fabs(z.x), (${T})(sign(z.x) * cos(z.y), sin(z.y)) / 2);
  return (${T})(sinh(z.x) * cos(z.y), z.y == 0 ? z.y : cosh(z.x) * sin(z.y));
}
</%def>

<%def name="cosh(dtype)">
<% T = dtype.c_type %>
${T} ${dtype.function("cosh")}(const ${T} z) {
  if (fabs(z.x) > 80) return ${dtype.function("grown")}(fabs(z.x), (${T})(cos(z.y), sign(z.x) * sin(z.y)) / 2);
  return (${T})(cosh(z.x) * cos(z.y), z.y == 0 ? z.y : sinh(z.x) * sin(z.y));
}
</%def>

<%def name="tanh(dtype)">
<% T, R = dtype.c_type, dtype.real.c_type %>
${T} ${dtype.function("tanh")}(const ${T} z) {
  /* Out here the real part has rounded to one, and the squares below would overflow. */
  if (fabs(z.x) > 20) return (${T})(sign(z.x), 4 * sin(z.y) * cos(z.y) * exp(-2 * fabs(z.x)));
  const ${R} sine = sinh(z.x), cosine = cos(z.y);
  return (${T})(sine * cosh(z.x), sin(z.y) * cosine) / (sine * sine + cosine * cosine);
}
</%def>

<%def name="sin(dtype)">
<% T = dtype.c_type %>
${T} ${dtype.function("sin")}(const ${T} z) {
  return ${dtype.function("sinh")}(z.yx).yx;
}
</%def>

<%def name="cos(dtype)">
<% T = dtype.c_type %>
${T} ${dtype.function("cos")}(const ${T} z) {
  return ${dtype.function("cosh")}((${T})(-z.y, z.x));
}
</%def>

<%def name="tan(dtype)">
<% T = dtype.c_type %>
${T} ${dtype.function("tan")}(const ${T} z) {
  return ${dtype.function("tanh")}(z.yx).yx;
}
</%def>

<%def name="asin(dtype)">
<% T, root = dtype.c_type, dtype.function("sqrt") %>
${T} ${dtype.function("asin")}(const ${T} z) {
  const ${T} a = ${root}((${T})(1 - z.x, -z.y)), b = ${root}((${T})(1 + z.x, z.y));
  return (${T})(atan2(z.x, a.x * b.x - a.y * b.y), asinh(a.x * b.y - a.y * b.x));
}
</%def>

<%def name="acos(dtype)">
<% T, root = dtype.c_type, dtype.function("sqrt") %>
${T} ${dtype.function("acos")}(const ${T} z) {
  const ${T} a = ${root}((${T})(1 - z.x, -z.y)), b = ${root}((${T})(1 + z.x, z.y));
  return (${T})(2 * atan2(a.x, b.x), asinh(b.x * a.y - b.y * a.x));
}
</%def>

<%def name="acosh(dtype)">
<% T, root = dtype.c_type, dtype.function("sqrt") %>
${T} ${dtype.function("acosh")}(const ${T} z) {
  const ${T} a = ${root}((${T})(z.x - 1, z.y)), b = ${root}((${T})(z.x + 1, z.y));
  return (${T})(asinh(a.x * b.x + a.y * b.y), 2 * atan2(a.y, b.x));
}
</%def>

<%def name="asinh(dtype)">
<% T = dtype.c_type %>
${T} ${dtype.function("asinh")}(const ${T} z) {
  return ${dtype.function("asin")}(z.yx).yx;
}
</%def>

<%def name="atanh(dtype)">
<% T, R = dtype.c_type, dtype.real.c_type %>
${T} ${dtype.function("atanh")}(const ${T} z) {
  const ${R} x = fabs(z.x), distance = hypot(1 - x, z.y);
  const ${R} angle = atan2(2 * z.y, (1 - x) * (1 + x) - z.y * z.y);
  return (${T})(copysign(log1p(x / distance / distance * 4) / 4, z.x), angle / 2);
}
</%def>

<%def name="atan(dtype)">
<% T = dtype.c_type %>
${T} ${dtype.function("atan")}(const ${T} z) {
  return ${dtype.function("atanh")}(z.yx).yx;
}
</%def>

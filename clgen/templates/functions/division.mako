## OpenCL lets float32's division be 2.5 ulp off, and its square root 3, so that 7 b / b may fall short of 7. Where a driver
## cannot be asked for better, one step of Newton's method on the exact residual mends that.

<%def name="divide(dtype)">
% if dtype.kind == "float":
<% T = dtype.c_type %>
${T} ${dtype.function("divide")}(const ${T} a, const ${T} b) {
  const ${T} rough = a / b;
  % if T == "float":
  #ifdef CLGEN_INEXACT_DIVISION
  const float mended = rough + fma(-rough, b, a) / b;
  if (isfinite(mended) && rough != 0) return mended;
  #endif
  % endif
  return rough;
}
% else:
<% T, R = dtype.c_type, dtype.real.c_type %>
${T} ${dtype.function("divide")}(const ${T} a, const ${T} b) {
  /* Scaling by the larger part of b keeps its squared length from overflowing. */
  if (b.x == 0 && b.y == 0) return a / fabs(b);
  if (fabs(b.x) >= fabs(b.y)) {
    const ${R} ratio = b.y / b.x;
    return (${T})(a.x + a.y * ratio, a.y - a.x * ratio) / (b.x + b.y * ratio);
  }
  const ${R} ratio = b.x / b.y;
  return (${T})(a.x * ratio + a.y, a.y * ratio - a.x) / (b.y + b.x * ratio);
}
% endif
</%def>

<%def name="sqrt(dtype)">
% if dtype.kind == "float":
<% T = dtype.c_type %>
${T} ${dtype.function("sqrt")}(const ${T} x) {
  const ${T} rough = sqrt(x);
  % if T == "float":
  #ifdef CLGEN_INEXACT_DIVISION
  const float mended = rough + fma(-rough, rough, x) / (2 * rough);
  if (isfinite(mended)) return mended;
  #endif
  % endif
  return rough;
}
% else:
<% T, R = dtype.c_type, dtype.real.c_type %>
${T} ${dtype.function("sqrt")}(const ${T} z) {
  if (z.x == 0 && z.y == 0) return (${T})(${dtype.real.zero}, z.y);
  if (isinf(z.y)) return (${T})(${dtype.real.highest}, z.y);
  /* The smaller part comes from a division, because a subtraction would cancel. */
  const ${R} larger = sqrt(fabs(z.x) / 2 + hypot(z.x / 2, z.y / 2));
  const ${R} smaller = fabs(z.y) / (2 * larger);
  return z.x >= 0 ? (${T})(larger, copysign(smaller, z.y)) : (${T})(smaller, copysign(larger, z.y));
}
% endif
</%def>

## Integer division by zero gives zero, and the lowest value over -1 wraps: either would trap on a CPU.

<%def name="truncating_divide(dtype)">
<% T = dtype.c_type %>
${T} ${dtype.function("truncating_divide")}(const ${T} a, const ${T} b) {
% if dtype.kind == "float":
  return trunc(${dtype.function("divide")}(a, b));
% else:
  % if dtype.kind == "signed":
  if (b == -1) return (${T})(-(ulong)a);
  % endif
  return b == 0 ? 0 : a / b;
% endif
}
</%def>

<%def name="fmod(dtype)">
<% T = dtype.c_type %>
${T} ${dtype.function("fmod")}(const ${T} a, const ${T} b) {
% if dtype.kind == "signed":
  if (b == -1) return 0;
% endif
  return b == 0 ? 0 : a % b;
}
</%def>

<%def name="remainder(dtype)">
<% T = dtype.c_type %>
${T} ${dtype.function("remainder")}(const ${T} a, const ${T} b) {
  const ${T} rest = ${"fmod" if dtype.kind == "float" else dtype.function("fmod")}(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}
</%def>

<%def name="floor_divide(dtype)">
<% T = dtype.c_type %>
${T} ${dtype.function("floor_divide")}(const ${T} a, const ${T} b) {
% if dtype.kind == "float":
  /* floor(a / b) is one too high when the quotient rounds up to a whole number. */
  if (b == 0) return a / b;
  const ${T} rest = fmod(a, b);
  const ${T} quotient = rint(${dtype.function("divide")}(a - rest, b)) - (rest != 0 && (rest < 0) != (b < 0));
  return quotient == 0 ? copysign(${dtype.zero}, a / b) : quotient;
% else:
  const ${T} rest = ${dtype.function("fmod")}(a, b);
  return ${dtype.function("truncating_divide")}(a, b) - (rest != 0 && (rest < 0) != (b < 0));
% endif
}
</%def>

<%def name="power(dtype)">
<% T = dtype.c_type %>
${T} ${dtype.function("power")}(const ${T} base, const ${T} exponent) {
% if dtype.kind == "complex":
  if (exponent.x == 0 && exponent.y == 0) return ${dtype.one};
  if (base.x == 0 && base.y == 0 && exponent.x > 0) return ${dtype.zero};
  return ${dtype.function("exp")}(${dtype.function("multiply")}(exponent, ${dtype.function("log")}(base)));
% else:
  % if dtype.kind == "signed":
  if (exponent < 0) return base == 1 || base == -1 ? (exponent & 1 ? base : 1) : 0;
  % endif
  ulong result = 1, square = base;
  for (ulong bits = exponent; bits; bits >>= 1) {
    if (bits & 1) result *= square;
    square *= square;
  }
  return (${T})result;
% endif
}
</%def>

<%def name="gcd(dtype)">
<% T = dtype.c_type %>
${T} ${dtype.function("gcd")}(const ${T} first, const ${T} second) {
  ulong a = abs(first), b = abs(second);
  while (a != 0) {
    const ulong rest = b % a;
    b = a;
    a = rest;
  }
  return (${T})b;
}
</%def>

<%def name="mantissa(dtype)">
<% T = dtype.c_type %>
${T} ${dtype.function("mantissa")}(const ${T} x) {
  return isfinite(x) ? ldexp(x, -${dtype.function("exponent")}(x)) : x;
}
</%def>

<%def name="exponent(dtype)">
int ${dtype.function("exponent")}(const ${dtype.c_type} x) {
  return isfinite(x) && x != 0 ? ilogb(x) + 1 : 0;  /* frexp would keep Oclgrind from checking its callers */
}
</%def>

## For 16-bit floats, whose neighbours are many steps away in the type that they are computed in.
<%def name="nextafter(dtype)">
float ${dtype.function("nextafter")}(const float x, const float towards) {
  if (isnan(x) || isnan(towards)) return x + towards;
  if (x == towards) return towards;
  if (x == 0) return copysign(${dtype.decode("1")}, towards);
  const ushort bits = ${dtype.encode("x")} + ((x < towards) == (x > 0) ? 1 : -1);
  return ${dtype.decode("bits")};
}
</%def>

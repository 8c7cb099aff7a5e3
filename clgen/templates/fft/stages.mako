## The stages of a group's transforms. Each reads the tile at `current`, and writes the other.

<%def name="reciprocal(divisor)" buffered="True">0x80000000u / (uint)(${divisor}) + 1</%def>
<%def name="over(value, reciprocal)" buffered="True">(int)((ulong)(2 * (uint)(${value})) * (${reciprocal}) >> 32)</%def>

<%def name="twiddle(name, step)">
${dtype.c_type} ${name} = roots[SPREAD(2 * ${step} > points ? points - ${step} : ${step})];
${name}.y = 2 * ${step} > points ? -${name}.y : ${name}.y;
</%def>

## Gaps add up, because a butterfly's start and its legs lie in different bits of an index.
<%def name="point_to_legs()">
__local const ${dtype.c_type} *from = tiles + current + row * pitch + SPREAD(butterfly);
__local ${dtype.c_type} *to = tiles + (${tile_size} - current) + row * pitch + SPREAD(block * span * radix + phase);
</%def>

<%def name="unrolled_butterfly(radix, is_first=False)">
<% T = dtype.c_type %>
const ${T} x0 = from[0];
% for leg in range(1, radix):
  % if is_first:
const ${T} x${leg} = from[SPREAD(${leg} * butterflies)];
  % else:
const int step${leg} = ${leg} * phase * root_step;
${twiddle(f"w{leg}", f"step{leg}")}
const ${T} x${leg} = ${dtype.function("multiply")}(from[SPREAD(${leg} * butterflies)], w${leg});
  % endif
% endfor
% for leg, output in enumerate(butterfly(radix)):
to[SPREAD(${leg} * span)] = ${output};
% endfor
</%def>

<%def name="end_stage()">
barrier(CLK_LOCAL_MEM_FENCE);
current = ${tile_size} - current;
span *= radix;
</%def>

## For a power of two that is written into the source.
<%def name="of_fixed_length()">
int current = 0, span = 1;
% for radix in fixed_radices:
{
  const int radix = ${radix}, butterflies = points / radix, root_step = butterflies / span;
  for (uint at = item; at < (uint)(own_rows * butterflies); at += ${group_size}) {
    const int row = at / butterflies, butterfly = at % butterflies, block = (uint)butterfly / span, phase = at % span;
    ${point_to_legs()}
    ${unrolled_butterfly(radix, is_first=loop.first)}
  }
  ${end_stage()}
}
% endfor
</%def>

## The radices are the digits of the argument `radices`.
<%def name="of_any_length()">
int current = 0, span = 1;
for (ulong digits = radices; digits != 0; digits >>= ${radix_bits}) {
  const int radix = digits & ${2**radix_bits - 1}, butterflies = points / radix, root_step = butterflies / span;
  const uint per_butterfly = ${reciprocal("butterflies")}, per_span = ${reciprocal("span")};
  for (int at = item; at < own_rows * butterflies; at += ${group_size}) {
    const int row = ${over("at", "per_butterfly")}, butterfly = at - row * butterflies;
    const int block = ${over("butterfly", "per_span")}, phase = butterfly - block * span;
    ${point_to_legs()}
% for radix in unrolled_radices:
    if (radix == ${radix}) {
      ${unrolled_butterfly(radix)}
      continue;
    }
% endfor
    for (int leg = 0; leg < radix; leg++) {
      const int turn = phase * root_step + leg * butterflies;
      ${dtype.c_type} total = from[0];
      for (int term = 1, step = turn; term < radix; term++) {
        ${twiddle("w", "step")}
        total += ${dtype.function("multiply")}(from[term * butterflies], w);
        step += step + turn < points ? turn : turn - points;
      }
      to[leg * span] = total;
    }
  }
  ${end_stage()}
}
</%def>

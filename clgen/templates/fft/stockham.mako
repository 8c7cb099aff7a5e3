## One pass of a Stockham transform, of radix `points`; a short signal needs no other.
##
## A signal has `columns` = length / points rows, and row c holds its points c, c + columns, c + 2 columns...
## Earlier passes have finished transforms of length `done`. A group loads `rows` rows into local memory and
## transforms them there, by the same scheme, in stages whose radices are the digits of `radices`.
##
## A real signal `is_paired` as x[2n] + i x[2n + 1]. Its spectrum and that of the pairs follow from each other.
<%namespace name="ends" file="ends.mako"/>
<%
  T = dtype.c_type
  multiply, root = dtype.function("multiply"), dtype.function("root_of_unity")
  reciprocal = lambda divisor: f"0x80000000u / (uint)({divisor}) + 1"
  over = lambda value, reciprocal: f"(int)((ulong)(2 * (uint)({value})) * ({reciprocal}) >> 32)"
%>
<%def name="twiddle(name, step)">
${dtype.c_type} ${name} = roots[2 * ${step} > points ? points - ${step} : ${step}];
${name}.y = 2 * ${step} > points ? -${name}.y : ${name}.y;
</%def>
## The root of twice the order.
<%def name="half_twiddle(name, step)">
const ${dtype.c_type} ${name} = ${dtype.function("multiply")}(roots[${step} / 2], ${step} % 2 ? half_step : ${dtype.one});
</%def>
__local ${T} tiles[2 * ${tile_size}];
__local ${T} roots[${capacity // 2 + 1}];
__local index_t input_starts[${most_rows}], output_starts[${most_rows}], row_columns[${most_rows}];
const int item = get_local_id(0);
const index_t first_row = (index_t)get_group_id(0) * rows;
const int own_rows = min((index_t)rows, row_count - first_row);
/* An odd pitch spreads the rows over the banks of local memory. */
const int pitch = points | 1;
const uint per_row = ${reciprocal("own_rows")}, per_point = ${reciprocal("points")};
% if is_paired:
const ${T} half_step = ${root}(1, 2 * points);
% endif

for (int step = item; step <= points / 2; step += ${group_size}) roots[step] = ${root}(step, points);
for (int row = item; row < own_rows; row += ${group_size}) {
  const index_t signal = ${kernel.divide("first_row + row", "columns", columns)};
  ${walk.locate("signal")}
  input_starts[row] = ${walk.offset("input")};
  output_starts[row] = ${walk.offset("output")};
  row_columns[row] = first_row + row - signal * columns;
}
barrier(CLK_LOCAL_MEM_FENCE);

for (int at = item; at < own_rows * points; at += ${group_size}) {
  const int slow = ${over("at", "reads_across ? per_row : per_point")};
  const int row = reads_across ? at - slow * own_rows : slow, place = reads_across ? slow : at - slow * points;
% if is_paired and source.is_half:
  ${T} low, high;
  % for name, point in (("low", "place"), ("high", "(place + points)")):
  {
    ${ends.read("input_starts[row]", point)}
    ${name} = value;
  }
  % endfor
  ${half_twiddle("w", "place")}
  const ${T} odd = ${multiply}(low - high, w), value = low + high + (${T})(-odd.y, odd.x);
% elif is_paired:
  const index_t even_at = input_starts[row] + 2 * place * input_stride;
  const ${T} value = (${T})(input[even_at], input[even_at + input_stride]);
% else:
  const index_t column = row_columns[row], point = column + place * columns;
  ${ends.read("input_starts[row]", "point")}
  if (done > 1) {
    const index_t phase = column - ${kernel.divide("column", "done", done)} * done;
    value = ${multiply}(value, ${root}(phase * place, done * points));
  }
% endif
  tiles[row * pitch + place] = value;
}
barrier(CLK_LOCAL_MEM_FENCE);

int current = 0, span = 1;
for (ulong digits = radices; digits != 0; digits >>= ${radix_bits}) {
  const int radix = digits & ${2**radix_bits - 1}, butterflies = points / radix, root_step = butterflies / span;
  const uint per_butterfly = ${reciprocal("butterflies")}, per_span = ${reciprocal("span")};
  for (int at = item; at < own_rows * butterflies; at += ${group_size}) {
    const int row = ${over("at", "per_butterfly")}, butterfly = at - row * butterflies;
    const int block = ${over("butterfly", "per_span")}, phase = butterfly - block * span;
    __local const ${T} *from = tiles + current + row * pitch + butterfly;
    __local ${T} *to = tiles + (${tile_size} - current) + row * pitch + block * span * radix + phase;
% for radix, outputs in unrolled.items():
    if (radix == ${radix}) {
      const ${T} x0 = from[0];
  % for leg in range(1, radix):
      const int step${leg} = ${leg} * phase * root_step;
      ${twiddle(f"w{leg}", f"step{leg}")}
      const ${T} x${leg} = ${multiply}(from[${leg} * butterflies], w${leg});
  % endfor
  % for leg, output in enumerate(outputs):
      to[${leg} * span] = ${output};
  % endfor
      continue;
    }
% endfor
    for (int leg = 0; leg < radix; leg++) {
      const int turn = phase * root_step + leg * butterflies;
      ${T} total = from[0];
      for (int term = 1, step = turn; term < radix; term++) {
        ${twiddle("w", "step")}
        total += ${multiply}(from[term * butterflies], w);
        step += step + turn < points ? turn : turn - points;
      }
      to[leg * span] = total;
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  current = ${tile_size} - current;
  span *= radix;
}

for (int at = item; at < own_rows * points; at += ${group_size}) {
  const int slow = ${over("at", "writes_across ? per_row : per_point")};
  const int row = writes_across ? at - slow * own_rows : slow, place = writes_across ? slow : at - slow * points;
% if is_paired and source.is_half:
  const ${T} pair = tiles[current + row * pitch + place];
  ${ends.write("output_starts[row]", "2 * place", "pair")}
  ${ends.write("output_starts[row]", "(2 * place + 1)", "pair.yx")}
% elif is_paired:
  const ${T} own = tiles[current + row * pitch + place] / 2, mirror = tiles[current + row * pitch + (place ? points - place : 0)] / 2;
  const ${T} even = (${T})(own.x + mirror.x, own.y - mirror.y), odd = (${T})(own.y + mirror.y, mirror.x - own.x);
  ${half_twiddle("w", "place")}
  if (place < output_length) {
    ${ends.write("output_starts[row]", "place", f"(even + {multiply}(odd, w))")}
  }
  if (place == 0 && points < output_length) {
    ${ends.write("output_starts[row]", "points", "(even - odd)")}
  }
% else:
  const index_t column = row_columns[row], block = ${kernel.divide("column", "done", done)};
  const index_t point = column + (block * (points - 1) + place) * done;
  if (point < output_length) {
    ${ends.write("output_starts[row]", "point", "tiles[current + row * pitch + place]")}
  }
% endif
}

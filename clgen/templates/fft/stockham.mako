## One pass of a Stockham transform, of radix `points`; a short signal needs no other.
##
## A signal has `columns` = length / points rows, and row c holds its points c, c + columns, c + 2 columns...
## Earlier passes have finished transforms of length `done`. A group loads `rows` rows into local memory and
## transforms them there, by the same scheme, in stages of small radices.
##
## A real signal `is_paired` as x[2n] + i x[2n + 1]. Its spectrum and that of the pairs follow from each other.
<%namespace name="ends" file="ends.mako"/>
<%namespace name="stages" file="stages.mako"/>
<%namespace file="stages.mako" import="reciprocal, over"/>
<%
  T = dtype.c_type
  multiply, root = dtype.function("multiply"), dtype.function("root_of_unity")
%>
## Splits `at` into a `row` and a `place` in it, so that neighbours meet neighbouring elements of global memory.
<%def name="locate(across)">
const int slow = ${across} ? ${over("at", "per_row")} : ${"(uint)at / points" if fixed_radices else over("at", "per_point")};
const int row = ${across} ? at - slow * own_rows : slow, place = ${across} ? slow : at - slow * points;
</%def>
## The root of twice the order.
<%def name="half_twiddle(name, step)">
const ${dtype.c_type} ${name} = ${dtype.function("multiply")}(roots[SPREAD(${step} / 2)], ${step} % 2 ? half_step : ${dtype.one});
</%def>
% if fixed_radices:
/* Powers of two would meet in a few banks of local memory, so a gap follows every ${gap_distance} points. */
#define SPREAD(index) ((index) + (uint)(index) / ${gap_distance})
const int points = ${points};
% else:
#define SPREAD(index) (index)
% endif
__local ${T} tiles[2 * ${tile_size}];
__local ${T} roots[SPREAD(${points if fixed_radices else capacity} / 2) + 1];
__local index_t input_starts[${most_rows}], output_starts[${most_rows}], row_columns[${most_rows}];
const int item = get_local_id(0);
const index_t first_row = (index_t)get_group_id(0) * rows;
const int own_rows = min((index_t)rows, row_count - first_row);
/* An odd pitch spreads the rows over the banks of local memory. */
const int pitch = SPREAD(points) | 1;
const uint per_row = ${reciprocal("own_rows")}, per_point = ${reciprocal("points")};
% if is_paired:
const ${T} half_step = ${root}(1, 2 * points);
% endif

for (int step = item; step <= points / 2; step += ${group_size}) roots[SPREAD(step)] = ${root}(step, points);
for (int row = item; row < own_rows; row += ${group_size}) {
  const index_t signal = ${kernel.divide("first_row + row", "columns", columns)};
  ${walk.locate("signal")}
  input_starts[row] = ${walk.offset("input")};
  output_starts[row] = ${walk.offset("output")};
  row_columns[row] = first_row + row - signal * columns;
}
barrier(CLK_LOCAL_MEM_FENCE);

#pragma unroll ${4 if fixed_radices else 1}
for (int at = item; at < own_rows * points; at += ${group_size}) {
  ${locate("reads_across")}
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
  tiles[row * pitch + SPREAD(place)] = value;
}
barrier(CLK_LOCAL_MEM_FENCE);

${stages.of_fixed_length() if fixed_radices else stages.of_any_length()}

for (int at = item; at < own_rows * points; at += ${group_size}) {
  ${locate("writes_across")}
% if is_paired and source.is_half:
  const ${T} pair = tiles[current + row * pitch + SPREAD(place)];
  ${ends.write("output_starts[row]", "2 * place", "pair")}
  ${ends.write("output_starts[row]", "(2 * place + 1)", "pair.yx")}
% elif is_paired:
  const ${T} own = tiles[current + row * pitch + SPREAD(place)] / 2, mirror = tiles[current + row * pitch + SPREAD(place ? points - place : 0)] / 2;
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
    ${ends.write("output_starts[row]", "point", "tiles[current + row * pitch + SPREAD(place)]")}
  }
% endif
}

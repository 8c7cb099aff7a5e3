## What products, convolutions and attention know of a matrix unit. clgen/kernels/matrix_units.py has the terms.
## A vendor's template inherits this one, defines `clgen_multiply` and `clgen_swap`, and may replace any block.
<%namespace name="loops" file="../loops.mako"/>
<%namespace name="sub_groups" file="../sub_groups.mako"/>
<%def name="vector(c_type, array, first, count)">(${c_type}${count})(${", ".join(f"{array}[{first + e}]" for e in range(count))})</%def>
<%def name="scatter(vector, array, first, count)">${" ".join(f"{array}[{first + e}] = {vector}.s{e:x};" for e in range(count))}</%def>
#define INLINE static __attribute__((always_inline))
${loops.define_each()}
#define LANES ${unit.lanes}
#define LANE ((uint)get_local_id(0) % LANES)
#define WARP ((uint)get_local_id(0) / LANES)
#define FRAGMENT_ROWS ${unit.rows}
#define FRAGMENT_COLUMNS 16
#define FRAGMENT_DEPTH_BYTES ${2 * unit.depth}
#define SUMS ${unit.sums.count}
% for name, layout in {"A": unit.a, "B": unit.b, "SUM": unit.sums}.items():
#define ${name}_OUTER(lane, e) (${layout.outer})
#define ${name}_INNER(lane, e) (${layout.inner})
% endfor
typedef uint${unit.a.words} a_t;
typedef uint${unit.b.words} b_t;
typedef ${"int" if arithmetic == "i8" else "float"} sum_t;

<%block name="place"><%include file="place.mako"/></%block>

${next.body()}
${sub_groups.swap_as_word("float")}

<%block name="loads">
/* `tile` is the fragment's first line. Lines run along the depth, on which the fragment starts at `byte`. */
${self.load("a", unit.a)}
${self.load("b", unit.b)}
</%block>

<%def name="load(name, layout)">
<% piece = vectors.RAW_TYPES[2 * layout.run] %>\
INLINE ${name}_t clgen_load_${name}(__local const uchar *tile, const uint byte, const uint pitch) {
  ${piece} pieces[${layout.count // layout.run}];
  EACH(at, ${layout.count // layout.run}) {
    const uint e = at * ${layout.run};
    pieces[at] = *(__local const ${piece} *)(tile + clgen_place(${name.upper()}_OUTER(LANE, e), byte + 2 * ${name.upper()}_INNER(LANE, e), pitch));
  }
  return as_uint${layout.words}((${f"ushort{layout.count}" if layout.run == 1 else f"{name}_t"})(${", ".join(f"pieces[{at}]" for at in range(layout.count // layout.run))}));
}
</%def>

<%block name="copies">
/* Starts a copy, or a fill with zeros. END_COPIES closes a stage's, and AWAIT_COPIES leaves so many stages open. */
INLINE void clgen_copy_16(__local uchar *target, __global const void *source, const bool wanted) {
  uint4 chunk = 0;
  if (wanted) chunk = *(__global const uint4 *)source;
  *(__local uint4 *)target = chunk;
}
#define END_COPIES()
#define AWAIT_COPIES(pending)
</%block>

% if arithmetic.endswith("16") and unit.chains:
<%block name="arithmetic_on_sums">
INLINE uint clgen_pack(const float low, const float high) {
  return upsample(${stored.encode("high")}, ${stored.encode("low")});
}

INLINE float clgen_exp2(const float power) {
  return native_exp2(power);
}
</%block>

<%block name="chaining">
/* Rounds sums to 16 bits, as the `a` of a product along their columns. */
INLINE a_t clgen_chain(const float *sums) {
  return (a_t)(${", ".join(f"clgen_pack(sums[{e}], sums[{e + 1}])" for e in range(0, unit.sums.count, 2))});
}
</%block>
% endif

#define KERNEL_ATTRIBUTES ${self.attributes()}
<%def name="attributes()"></%def>

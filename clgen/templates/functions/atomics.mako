## Atomic updates from 32-bit atomics alone, since some devices have no others. A narrow element is swapped within
## its word. Sums of 64-bit integers and of complex64 go in two halves; nothing else wider than a word is offered.
<%!
  from clgen.ir import dtypes
  from clgen.ir.expressions.table import OPERATORS
%>

## Takes the element out, leaving what changes nothing, and puts the result in. What others have put there meanwhile is
## carried on. Of those who meet, a share finishes in each round, where compare-and-swap lets only one through.
<%def name="exchange(operator)">
<% sign, nothing = ("+", "-0.0f") if operator == "add" else ("*", "1.0f") %>
float carried = value;
do {
  carried = atomic_xchg(element, atomic_xchg(element, ${nothing}) ${sign} carried);
} while (as_uint(carried) != as_uint(${nothing}));
</%def>

<%def name="local_add(dtype)">
void ${dtype.function("local_add")}(__local ${dtype.c_type} *element, const ${dtype.c_type} value) {
  ${"atomic_add(element, value);" if dtype.is_integer else capture(exchange, "add")}
}
</%def>

<%def name="atomic_update(dtype, operator)">
<% T, S = dtype.c_type, dtype.storage_type %>
void ${dtype.function(f"atomic_{operator}")}(__global ${S} *element, const ${T} value) {
% if dtype.itemsize == 4 and dtype.is_integer and operator != "multiply":
  atomic_${operator[:3]}(element, value);
% elif dtype is dtypes.float32 and operator in ("add", "multiply"):
  ${exchange(operator)}
% elif dtype is dtypes.complex64 and operator == "add":
  ${dtypes.float32.function("atomic_add")}((__global float *)element, value.x);
  ${dtypes.float32.function("atomic_add")}((__global float *)element + 1, value.y);
% elif dtype.itemsize == 8 and dtype.is_integer and operator == "add":
  /* Whoever wraps the low half round adds the carry, so the sum is right once all are done. */
  #ifdef __ENDIAN_LITTLE__
  __global uint *low = (__global uint *)element, *high = low + 1;
  #else
  __global uint *high = (__global uint *)element, *low = high + 1;
  #endif
  const uint carry = atomic_add(low, (uint)value) + (uint)value < (uint)value;
  const uint upper = (uint)((ulong)value >> 32) + carry;
  if (upper) atomic_add(high, upper);
% else:
<% assert dtype.itemsize <= 4, f"{dtype} has no atomic {operator}" %>
  const uint part = ${"0" if dtype.itemsize == 4 else f"((size_t)element & 3) / {dtype.itemsize}"};
  volatile __global uint *word = (volatile __global uint *)(element - part);
  uint seen = atomic_or(word, 0);  /* a plain read would race with the others' swaps */
  for (;;) {
    union { uint word; ${S} parts[${4 // dtype.itemsize}]; } next;
    next.word = seen;
    const ${T} old = ${dtype.decode("next.parts[part]")};
    const ${T} result = ${OPERATORS[operator].spell(dtype.compute, "old", "value")};
    next.parts[part] = ${dtype.encode("result")};
    if (next.word == seen) return;
    const uint found = atomic_cmpxchg(word, seen, next.word);
    if (found == seen) return;
    seen = found;
  }
% endif
}
</%def>

<%def name="atomic_add(dtype)">${atomic_update(dtype, "add")}</%def>
<%def name="atomic_multiply(dtype)">${atomic_update(dtype, "multiply")}</%def>
<%def name="atomic_minimum(dtype)">${atomic_update(dtype, "minimum")}</%def>
<%def name="atomic_maximum(dtype)">${atomic_update(dtype, "maximum")}</%def>

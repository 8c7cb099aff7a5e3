## Adds the product of the packed rows and one panel of columns to that panel's sums.
## It needs nearly every register. Inlined, it has to share them with the packing, and Intel's compiler spills the sums.
<%
  vector, runs = f"{dtype.c_type}{blocking.vector_width}", blocking.register_vectors
  registers = [(row, run) for row in range(blocking.register_rows) for run in range(runs)]
%>\
#ifdef CLGEN_POCL
/* Unless told, LLVM splits 512-bit vectors in two, and the halves spill. */
__attribute__((min_vector_width(${8 * dtype.itemsize * blocking.vector_width})))
#endif
__attribute__((noinline))
void clgen_multiply_panel(
  __local const ${dtype.c_type} *down, __local const ${vector} *across, __local ${vector} *sums, const int height, const int steps
) {
  for (size_t row = 0; row < height; row += ${blocking.register_rows}) {
    __local const ${dtype.c_type} *factors = down + row * ${blocking.block_depth};
    ${vector} ${", ".join(f"sum{row}_{run} = {dtype.zero}" for row, run in registers)};
    #pragma unroll 4
    for (size_t k = 0; k < steps; k++) {
% for run in range(runs):
      const ${vector} across${run} = across[k * ${runs} + ${run}];
% endfor
% for row, run in registers:
      ${multiply_add(dtype, f"sum{row}_{run}", f"factors[k + {row * blocking.block_depth}]", f"across{run}")}
% endfor
    }
% for row, run in registers:
    sums[row * ${runs} + ${row * runs + run}] += sum${row}_${run};
% endfor
  }
}

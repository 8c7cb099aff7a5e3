## Hopper's wgmma takes `a` from registers and leaves its sums there, both laid out as for `mma.sync`. It reads a whole
## tile from local memory, in slabs of 64 features, and works on while the warps do.
<%namespace name="ptx" file="../ptx.mako"/>
<%def name="wgmma(name, count, is_transposed, restarts=False)">
<% registers = count // 2 %>\
INLINE void clgen_wgmma_${name}(float (*sums)[SUMS], const a_t a, __local const uchar *tile) {
  asm volatile("//sm_90a wgmma.mma_async.sync.aligned.m64n${count}k16.f32.${tiling.arithmetic}.${tiling.arithmetic} {${", ".join(f"%{at}" for at in range(registers))}}, {${", ".join(f"%{registers + at}" for at in range(4))}}, %${registers + 4}, ${int(not restarts)}, 1, 1, ${int(is_transposed)};"
               : ${", ".join(f'"{"=" if restarts else "+"}f"(sums[{at // 8}][{at % 8}])' for at in range(registers))}
               : "r"(a.s0), "r"(a.s1), "r"(a.s2), "r"(a.s3), "l"(clgen_descriptor(tile)));
}
</%def>
INLINE ulong clgen_descriptor(__local const uchar *tile) {
  return ${ptx.descriptor("(uint)(size_t)tile", "COLUMNS * 128")};
}

${wgmma("first", tiling.columns, False, restarts=True)}
${wgmma("next", tiling.columns, False)}
% for count in sorted({count for tile in tiling.mixed.values() for _, count in tiling.wgmma_spans(tile)}):
${wgmma(f"transposed_{count}", count, True)}
% endfor

/* The compiler must not move what computes or reads an instruction's registers across its fence or its wait. */
#define SETTLE(sums, across) EACH_SUM(across) asm volatile("" : "+f"(sums[r][c][e]) :: "memory")
INLINE a_t clgen_settled(const a_t a) {
  uint first = a.s0, second = a.s1, third = a.s2, fourth = a.s3;
  asm volatile("" : "+r"(first), "+r"(second), "+r"(third), "+r"(fourth) :: "memory");
  return (a_t)(first, second, third, fourth);
}

#define clgen_fence() ${ptx.begin_step()}
#define clgen_commit() ${ptx.end_step()}
#define AWAIT_SUMS(sums, across) ${ptx.await_steps(0)}; SETTLE(sums, across)
#define PUBLISH() ${ptx.publish()}

## NVIDIA's instructions that several families use, as statements. The driver's compiler for OpenCL C knows neither wgmma
## nor over 48 KiB of local memory, so both are written in the forms that clgen/runtime/driver/ptx.py finishes.

## Declares `stages`, in local memory, and its `stages_address`.
<%def name="declare_local(size)">
__local uint4 clgen_enlarged_to_${size + 1024}[64];
uint stages_address = ((uint)(size_t)clgen_enlarged_to_${size + 1024} + 1023) & ~1023u;
asm volatile("" : "+r"(stages_address));  /* hides the array's declared size from the optimiser */
__local uchar *const stages = (__local uchar *)(size_t)stages_address;
</%def>

## Starts to copy `size` bytes to an address in local memory, or zeros if they are not `wanted`.
<%def name="copy(target, source, size, wanted)">\
asm volatile("cp.async.${"cg" if size == 16 else "ca"}.shared.global [%0], [%1], ${size}, %2;"
             :: "r"(${target}), "l"(${source}), "r"(${wanted} ? ${size} : 0) : "memory")\
</%def>

<%def name="end_copies()">asm volatile("cp.async.commit_group;" ::: "memory")</%def>

<%def name="await_copies(pending)">asm volatile("cp.async.wait_group %0;" :: "n"(${pending}) : "memory")</%def>

## Lets wgmma see what this work-item has stored in local memory, once the group has passed a barrier.
<%def name="publish()">asm volatile("fence.proxy.async.shared::cta;" ::: "memory")</%def>

<%def name="begin_step()">asm volatile("//sm_90a wgmma.fence.sync.aligned;" ::: "memory")</%def>

<%def name="end_step()">asm volatile("//sm_90a wgmma.commit_group.sync.aligned;" ::: "memory")</%def>

<%def name="await_steps(pending, sums='')">\
asm volatile("//sm_90a wgmma.wait_group.sync.aligned ${pending};" : ${sums} :: "memory")\
</%def>

## What tells wgmma where a tile lies, with `slab_bytes` between its slabs. The top bits choose the swizzle, and the
## others count in units of 16 bytes: the step between eight lines, that between slabs, and the address.
<%def name="descriptor(address, slab_bytes, skipped_bytes=0)">\
(0x40000040UL << 32 | (((${address}) >> 4) + (${skipped_bytes // 16} + (${slab_bytes} / 16 << 16))))\
</%def>

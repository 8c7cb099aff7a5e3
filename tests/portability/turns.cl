/* Runs a group's work-items as coroutines of one real work-item, so that the runtime sees no barrier. x86-64 Linux.
   A warp runs alone until the group's next barrier, so a kernel that lacks one goes wrong, as it may on a card. */
#define STACK_BYTES 0x40000L
enum { AT_WARP_BARRIER, AT_GROUP_BARRIER, AT_END };

/* Lies at the low end of its stack, where any function can find it. */
typedef struct {
  ulong stack, scheduler;
  void *arguments;
  uint item, group, state;
} coroutine_t;

coroutine_t *own_coroutine(void) {
  ulong stack;
  __asm__("mov %%rsp, %0" : "=r"(stack));
  return (coroutine_t *)(stack & -STACK_BYTES);
}

#define VECTORS(tens) "xmm" #tens "0", "xmm" #tens "1", "xmm" #tens "2", "xmm" #tens "3", "xmm" #tens "4", \
                      "xmm" #tens "5", "xmm" #tens "6", "xmm" #tens "7", "xmm" #tens "8", "xmm" #tens "9"
/* A stack that is left has the address at which to go on at its top. The 128 bytes are the ABI's red zone. */
__attribute__((noinline)) void switch_stacks(ulong *left, ulong next) {
  __asm__ volatile("sub $128, %%rsp; push %%rbp; push %%rbx; lea 1f(%%rip), %%rax; push %%rax; mov %%rsp, (%0);"
                   "mov %1, %%rsp; pop %%rax; jmp *%%rax; 1: pop %%rbx; pop %%rbp; add $128, %%rsp"
                   : "+D"(left), "+S"(next)
                   :
                   : "memory", "rax", "rcx", "rdx", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15", VECTORS(),
                     VECTORS(1), VECTORS(2), "xmm30", "xmm31", "k0", "k1", "k2", "k3", "k4", "k5", "k6", "k7");
}

void wait_at(uint state) {
  coroutine_t *const own = own_coroutine();
  own->state = state;
  switch_stacks(&own->stack, own->scheduler);
}

/* The stacks would not fit the runtime's own, nor its local memory. */
enum { MMAP = 9, MUNMAP = 11, READ_AND_WRITE = 3, PRIVATE_AND_ANONYMOUS = 0x22 };
long system_call(long number, long address, long size) {
  __asm__ volatile("mov %4, %%r10; mov $-1, %%r8; xor %%r9, %%r9; syscall"
                   : "+a"(number)
                   : "D"(address), "S"(size), "d"((long)READ_AND_WRITE), "i"(PRIVATE_AND_ANONYMOUS)
                   : "memory", "rcx", "r8", "r9", "r10", "r11");
  return number;
}

__attribute__((noinline, used)) void work_item(void);

void run_group(void *arguments, uint group, uint lanes) {
  const long size = (GROUP + 1) * STACK_BYTES, memory = system_call(MMAP, 0, size);
  coroutine_t *all[GROUP];
  ulong start;
  __asm__("mov work_item@GOTPCREL(%%rip), %0" : "=r"(start));  /* OpenCL C has no pointers to functions */
  if (!start) work_item();  /* never, but PoCL drops a function that has no caller */
  for (uint item = 0; item < GROUP; item++) {
    const ulong low = (memory & -STACK_BYTES) + (item + 1) * STACK_BYTES;
    const ulong top = low + STACK_BYTES - 16 - item % 64 * 320;  /* staggered, or all would share the cache's sets */
    *(ulong *)top = start;
    all[item] = (coroutine_t *)low;
    *all[item] = (coroutine_t){top, 0, arguments, item, group, AT_GROUP_BARRIER};
  }
  while (all[0]->state != AT_END) for (uint first = 0; first < GROUP; first += lanes) do {
    for (uint item = first; item < first + lanes; item++) {
      switch_stacks(&all[item]->scheduler, all[item]->stack);
      if (all[item]->state != all[first]->state) __builtin_trap();  /* the lanes have diverged */
    }
  } while (all[first]->state == AT_WARP_BARRIER);
  system_call(MUNMAP, memory, size);
}

uint real_group(void) {
  return get_group_id(0);
}
#undef get_group_id
#undef get_local_id
#undef barrier
#define get_group_id(axis) ((size_t)own_coroutine()->group)
#define get_local_id(axis) ((size_t)own_coroutine()->item)
#define barrier(fence) wait_at(AT_GROUP_BARRIER)
#define WARP_BARRIER() wait_at(AT_WARP_BARRIER)

## What AMD's units share. Their builtins take our `b` first, which leaves each lane one row of our sums.
<%inherit file="fragments.mako"/>
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#define clgen_swap(word, bit) (uint)__builtin_amdgcn_ds_bpermute((LANE ^ bit) * 4, word)

${next.body()}

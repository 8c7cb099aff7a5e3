## What AMD's units share. Their builtins take our `b` first, which leaves each lane one row of our sums.
<%inherit file="fragments.mako"/>
<%namespace name="sub_groups" file="../sub_groups.mako"/>
#pragma OPENCL EXTENSION cl_khr_fp16 : enable

INLINE uint clgen_swap(const uint word, const uint bits) {
${sub_groups.swap("amd", "LANE")}
}

${next.body()}

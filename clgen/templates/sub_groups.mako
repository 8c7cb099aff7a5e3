## `clgen_swap` gives the word of the lane whose number differs from this one's in `bits`. Every lane must take part.
<%def name="swap(vendor, lane='(uint)get_local_id(0)')">\
% if vendor == "nvidia":
  uint other;
  asm volatile("shfl.sync.bfly.b32 %0, %1, %2, 31, 0xffffffff;" : "=r"(other) : "r"(word), "r"(bits));
  return other;\
% elif vendor == "amd":
  return __builtin_amdgcn_ds_bpermute((${lane} ^ bits) * 4, word);\
% else:
  return intel_sub_group_shuffle_xor(word, bits);\
% endif
</%def>
<%def name="swap_as_word(c_type)">\
#define clgen_swap_${c_type}(value, bits) as_${c_type}(clgen_swap(as_uint(value), bits))\
</%def>
uint clgen_swap(const uint word, const uint bits) {
${swap(vendor)}
}
% for c_type, size in sizes.items():

  % if size == 4:
${swap_as_word(c_type)}
  <% continue %>
  % endif
${c_type} clgen_swap_${c_type}(const ${c_type} value, const uint bits) {
  % if size < 4:
  return (${c_type})clgen_swap(value, bits);
  % else:
  const uint${size // 4} words = as_uint${size // 4}(value);
  return as_${c_type}((uint${size // 4})(${", ".join(f"clgen_swap(words.s{at}, bits)" for at in range(size // 4))}));
  % endif
}
% endfor
% if vendor == "intel":

__attribute__((intel_reqd_sub_group_size(16)))
% endif

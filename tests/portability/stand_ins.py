"""The vendors' matrix instructions in plain OpenCL C, so that any device can run the kernels around them.

stand_ins.cl follows the vendors' own descriptions of their registers, and knows nothing of clgen's layouts. Lanes
exchange their registers through local memory, which each of the kernel's functions is given as one more parameter.

That puts barriers into inner loops and helpers. Oclgrind takes them as they are, but the passes that turn a work-group
into loops on a CPU miscompile some such kernels, and are slow on all. So for PoCL, work-items take turns: see turns.cl.
"""

import platform
import re
import sys
from dataclasses import replace
from pathlib import Path

from clgen.selection.trial import POISON

CAN_TAKE_TURNS = sys.platform == "linux" and platform.machine() == "x86_64"

_TURNS = Path(__file__).with_name("turns.cl").read_text()
_INSTRUCTIONS = Path(__file__).with_suffix(".cl").read_text()
_PTX_FUNCTION = re.compile(r"^INLINE \w+ clgen_ptx_\w+\(.*?^}\n", re.MULTILINE | re.DOTALL)
_OWN_FUNCTION = re.compile(r"^INLINE \w+ (\w+)\(", re.MULTILINE)
_KERNEL = re.compile(r"(?:__attribute__\(\(reqd_work_group_size.*\n)?__kernel void \w+\(([^{]*)\) {\n")
_LOCAL_ARRAYS = re.compile(r"^ *(__local \w+) (\w+\[.*);\n", re.MULTILINE)
_ARRAY = re.compile(r"(\w+)\[.*?\]((?:\[.*?\])*)")
# `static` goes too: LLVM would move a local array's address into a helper that is not inlined, where PoCL loses it.
_ONLY_FOR_VENDORS = re.compile(
    r"asm volatile\(\"cp\.async.*|.*overloadable.*|.*cl_khr_fp16.*|.*clgen_build_option.*|__attribute__\(\(intel_reqd.*"
    r"|_Pragma\(\"unroll\"\)|#pragma unroll.*|static __attribute__\(\(always_inline\)\)"
)


def with_stand_ins(plan, chip="", in_turns=False):
    return replace(plan, launches=tuple(with_stand_in(each, chip, in_turns) for each in plan.launches))


def with_stand_in(launch, chip, in_turns=False):
    text = launch.source.text
    if "clgen_multiply(" not in text:
        return launch
    kind = re.search(r"\.row\.col\.\w+\.(\w+)", text)
    defines = {"GROUP": launch.group_size, f"PTX_{kind[1] if kind else 'none'}": 1, f"__{chip}__": 1}
    text = _ONLY_FOR_VENDORS.sub("", _PTX_FUNCTION.sub("", text))
    for name in _OWN_FUNCTION.findall(text):
        text = re.sub(rf"\b{name}\(", f"{name}(registers, ", text)
    text = re.sub(r"^(INLINE \w+ \w+\()registers", r"\1__local uint *registers", text, flags=re.MULTILINE)
    text = re.sub(r"(__kernel void [^{]*{\n)", r"\1__local uint registers[GROUP * WORDS];\n", text)
    header = "".join(f"#define {name.replace('-', '_')} {value}\n" for name, value in defines.items())
    text = text.replace("#define INLINE", header + _TURNS * in_turns + _INSTRUCTIONS + "#define INLINE", 1)
    if in_turns:
        launch, text = replace(launch, group_size=1), _in_turns(text, launch.source.kernel_name)
    return replace(launch, source=replace(launch.source, text=text))


def _in_turns(text, kernel_name):
    """The kernel becomes a function, and a new one owns the local memory and runs that for each work-item."""
    functions, own_parameters, body = _KERNEL.split(text)
    declarations = list(_LOCAL_ARRAYS.finditer(body))
    arrays = {name: f"{each[1]} (*{name}){rest}" for each in declarations for name, rest in _ARRAY.findall(each[2])}
    parameters = [each.strip() for each in own_parameters.split(",")]
    names = [re.search(r"\w+$", each)[0] for each in parameters] + list(arrays)
    parameters += arrays.values()
    sizes = "".join(re.findall(r"#define [A-Z]+ \d+\n", body))
    poisoning = (f"for (uint at = 0; at < sizeof({it}); at++) ((__local uchar *){it})[at] = {POISON};" for it in arrays)
    return f"""{functions}{sizes}void work({", ".join(parameters)}) {{
{_LOCAL_ARRAYS.sub("", body)}
typedef struct {{ {"; ".join(parameters)}; }} arguments_t;

void work_item(void) {{
  const arguments_t *given = own_coroutine()->arguments;
  work({", ".join(f"given->{name}" for name in names)});
  wait_at(AT_END);
}}

__kernel void {kernel_name}({own_parameters}) {{
{"".join(each[0] for each in declarations)}
  {" ".join(poisoning)}
  arguments_t given = {{{", ".join(names)}}};
  run_group(&given, real_group(), LANES);
}}
"""

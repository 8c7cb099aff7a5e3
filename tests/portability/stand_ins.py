"""The vendors' matrix instructions in plain OpenCL C, so that any device can run the kernels around them.

stand_ins.cl follows the vendors' own descriptions of their registers, and knows nothing of clgen's layouts. Lanes
exchange their registers through local memory, which each of the kernel's functions is given as one more parameter.
"""

import re
from dataclasses import replace
from pathlib import Path

_INSTRUCTIONS = Path(__file__).with_suffix(".cl").read_text()
_PTX_FUNCTION = re.compile(r"^INLINE \w+ clgen_ptx_\w+\(.*?^}\n", re.MULTILINE | re.DOTALL)
_OWN_FUNCTION = re.compile(r"^INLINE \w+ (\w+)\(", re.MULTILINE)
_ONLY_FOR_VENDORS = re.compile(
    r"asm volatile\(\"cp\.async.*|.*overloadable.*|.*cl_khr_fp16.*|.*clgen_build_option.*|__attribute__\(\(intel_reqd.*"
    r"|_Pragma\(\"unroll\"\)|#pragma unroll.*|__attribute__\(\(always_inline\)\)"
)


def with_stand_ins(plan, chip=""):
    return replace(plan, launches=tuple(with_stand_in(each, chip) for each in plan.launches))


def with_stand_in(launch, chip):
    text = launch.source.text
    if "clgen_multiply" not in text:
        return launch
    kind = re.search(r"\.row\.col\.\w+\.(\w+)", text)
    defines = {"GROUP": launch.group_size, f"PTX_{kind[1] if kind else 'none'}": 1, f"__{chip}__": 1}
    text = _ONLY_FOR_VENDORS.sub("", _PTX_FUNCTION.sub("", text))
    for name in _OWN_FUNCTION.findall(text):
        text = re.sub(rf"\b{name}\(", f"{name}(registers, ", text)
    text = re.sub(r"^(INLINE \w+ \w+\()registers", r"\1__local uint *registers", text, flags=re.MULTILINE)
    text = re.sub(r"(__kernel void [^{]*{\n)", r"\1__local uint registers[GROUP * WORDS];\n", text)
    header = "".join(f"#define {name.replace('-', '_')} {value}\n" for name, value in defines.items()) + _INSTRUCTIONS
    text = text.replace("#define INLINE", header + "#define INLINE", 1)
    return replace(launch, source=replace(launch.source, text=text))

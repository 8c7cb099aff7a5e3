"""Makes every device of this process as poor as OpenCL allows, in the ways that `TEST_MODEST` lists.

division    float32 is divided as `a * (1 / b)`, and square roots are 2 ulp short
denormals   are flushed to zero
float64     is missing
"""

import re

import pyopencl as cl

from clgen.runtime.driver import builder, quirks

_PRELUDE = """
#define IF_FLOAT(x, yes, no) __builtin_choose_expr(__builtin_types_compatible_p(__typeof__(x), float), yes, no)
#define FACTOR(b) IF_FLOAT(b, 1 / (b), (char)1)
#define DIVISOR(b) IF_FLOAT(b, (char)1, b)
#define ROUGH_SQRT(x) (sqrt(x) * IF_FLOAT(x, 0x1.fffffcp-1f, 1))
"""
_COMMENT = re.compile(r"/\*(?! clgen).*?\*/", re.DOTALL)
_NAME = re.compile(r"[\w.]*")


def _end_of_operand(text, at):
    """Of a name, a call or a bracket, with the subscripts and members that follow. A cast takes the next one too."""
    depth = 0
    while depth or text[at] in "([" or _NAME.match(text, at).end() > at:
        depth += (text[at] in "([") - (text[at] in ")]")
        at += 1
    return at


def with_rough_division(text):
    text = re.sub(r"\bsqrt\(", "ROUGH_SQRT(", _COMMENT.sub("", text))
    for found in reversed(list(re.finditer(r" / (?=[A-Za-z(])", text))):
        end = _end_of_operand(text, found.end())
        divisor = text[found.end() : end]
        text = f"{text[: found.start()]} * FACTOR({divisor}) / DIVISOR({divisor}){text[end:]}"
    return _PRELUDE + text


def impose(traits):
    options, program, extensions = quirks.build_options, builder._Program, cl.Device.extensions.fget
    added = " -DCLGEN_INEXACT_DIVISION" * ("division" in traits) + " -cl-denorms-are-zero" * ("denormals" in traits)
    quirks.build_options = lambda *given: options(*given) + added
    if "division" in traits:

        def rewritten(context, source, *binaries):
            return program(context, source if binaries else with_rough_division(source), *binaries)

        builder._Program = rewritten
    if "float64" in traits:
        cl.Device.extensions = property(lambda device: extensions(device).replace("cl_khr_fp64", ""))

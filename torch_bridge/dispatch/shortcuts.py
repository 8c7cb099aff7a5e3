"""A program behind a test of whether a call is like one that it has served. That is faster than making the key."""

from collections.abc import Callable, Container, Sequence
from typing import Any

from torch import Tensor
from torch._C import DispatchKey, _dispatch_tls_is_dispatch_key_excluded

from clgen.ir.layout import ALIGNMENT
from torch_bridge.device.storages import RELEASED
from torch_bridge.device.tensors import PLAIN_TENSORS
from torch_bridge.dispatch.descriptions import alike_test
from torch_bridge.dispatch.program import Program
from torch_bridge.dispatch.scalars import NUMBERS
from torch_bridge.dispatch.writing import Writer, as_tuple

# Takes a call's arguments and keywords. Gives NotImplemented, having done nothing, if the call is of another kind.
Shortcut = Callable[[Sequence[Any], dict[str, Any]], Any]


def shortcut_to(
    program: Program,
    arguments: Sequence[Any],
    keywords: dict[str, Any],
    run_time: Container[int | str],
    tensors: Sequence[Tensor],
    takes_marked: bool,
) -> Shortcut | None:
    """`tensors` are those that the program ran on. None unless they are the call's own, plain, and all different.

    `takes_marked` says that lazily negated tensors can arrive. Lazily conjugated ones always can.
    """
    test = _Test()
    test.conditions += [f"len(arguments) == {len(arguments)}", f"len(keywords) == {len(keywords)}"]
    for position, value in enumerate(arguments):
        test.require(f"arguments[{position}]", value, position in run_time)
    for keyword, value in keywords.items():
        test.conditions.append(f"{(key := test.writer.name(keyword))} in keywords")
        test.require(f"keywords[{key}]", value, keyword in run_time)
    identities = list(map(id, tensors))
    if identities != list(map(id, test.tensors)) or len(set(identities)) < len(identities):
        return None
    if not PLAIN_TENSORS.issuperset(map(type, tensors)):
        return None

    writer, slots = test.writer, range(len(tensors))
    if takes_marked or any(tensor.is_complex() for tensor in tensors):
        # torch's test overlooks dispatch keys that the thread has excluded, as it has inside `__torch_dispatch__`.
        is_excluded = writer.name(_dispatch_tls_is_dispatch_key_excluded)
        test.conditions.append(f"not {is_excluded}({writer.name(DispatchKey.Negative)})")
    are_alike = f"{writer.name(alike_test(tensors))}{as_tuple(test.tensor_terms)}"
    writer.lines.append(f"if not ({' and '.join([*test.conditions, are_alike])}): return NotImplemented")
    writer.lines += [f"address{slot} = tensor{slot}.data_ptr()" for slot in slots]
    # A storage without memory takes the long way, where its error is raised at once.
    mask = RELEASED | (ALIGNMENT - 1)
    differences = (f"address{slot} & {mask} != {tensors[slot].data_ptr() % ALIGNMENT}" for slot in slots)
    writer.lines.append(f"if {' or '.join(differences)}: return NotImplemented")
    writer.lines.append(f"numbers = {as_tuple(test.numbers)}")
    program.write(writer, defers=True)
    return writer.function("arguments", "keywords")


class _Test:
    """Conditions at least as strict as the key in `calls`. Tensors and numbers come in the same order as there."""

    def __init__(self) -> None:
        self.writer = Writer()
        self.conditions: list[str] = []
        self.tensors: list[Tensor] = []
        self.tensor_terms: list[str] = []
        self.numbers: list[str] = []

    def require(self, path: str, value: Any, is_run_time: bool) -> None:
        name, kind, add = self.writer.name, type(value), self.conditions.append
        if isinstance(value, Tensor):
            self.tensor_terms.append(f"(tensor{len(self.tensors)} := {path})")
            self.tensors.append(value)
        elif value is None or (kind is bool and not is_run_time):
            add(f"{path} is {value}")
        else:
            add(f"type({path}) is {name(kind)}")
            if kind in NUMBERS and is_run_time:
                self.numbers.append(path)
            elif kind is float or kind is complex:
                add(f"repr({path}) == {name(repr(value))}")  # -0.0 is not 0.0
            elif not isinstance(value, list | tuple):
                add(f"{path} == {name(value)}")
            elif value and type(value[0]) is int and not is_run_time:
                add(f"{path} == {name(value[:])}")
            else:
                add(f"len({path}) == {len(value)}")
                for position, item in enumerate(value):
                    self.require(f"{path}[{position}]", item, is_run_time)

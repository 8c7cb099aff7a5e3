"""Runs a command list from Python: the warm path of the Python front, and the reference for the native one."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from clgen.ir import dtypes
from clgen.runtime.commands import (
    Command,
    CommandList,
    Computed,
    HostScalar,
    Place,
    Variable,
    View,
    Whole,
    evaluate,
    variables_in,
)
from clgen.runtime.memory import OFFSET_BITS
from torch_bridge.compat import private
from torch_bridge.device import state, tensors
from torch_bridge.device.generators import next_draw
from torch_bridge.native import encoding

_handle_of = OFFSET_BITS.__rrshift__


class Replay:
    def __init__(self, commands: CommandList) -> None:
        self.commands, self.weight = commands, 1 + len(commands.commands) // 8
        self._device = state.device()
        self._launch = self._device.queue.launch
        self._blanks = [None] * len(commands.buffers)
        self._steps: list[Any] = []  # made at the first run, which never comes if the native front takes the list
        self._simplest: tuple[Any, ...] = ()
        self._has_preamble = bool(commands.checks or commands.draws or commands.bumps)
        self._writes = commands.allows_aliasing is not None and commands.argument_count > 1
        self._pick = _picker(commands.results)
        self._encoders: dict[Any, encoding.ListEncoder] = {}

    def run(self, slots: list[Any], addresses: list[Any], numbers: list[Any]) -> Any:
        """Takes a call's tensors, their addresses and its numbers, and adds to the lists.

        Gives NotImplemented, having done nothing, if the arguments overlap in a way that the list cannot serve.
        """
        # Most operators in place have two tensors, which is worth a test of its own.
        if (
            self._has_preamble
            or (self._writes and (len(addresses) != 2 or addresses[0] >> OFFSET_BITS == addresses[1] >> OFFSET_BITS))
        ) and not begin(self.commands, slots, addresses, numbers):
            return NotImplemented
        if self._simplest:
            command, make, values, locate, result = self._simplest
            if make:
                slots.append(made := make())
                addresses.append(made.data_ptr())
            self._launch(command, locate(addresses), values)
            return slots[result]
        if not self._steps:
            self._steps = list(map(self._step, self.commands.commands))
            self._simplest = self._as_simplest()
        slots += self._blanks
        addresses += self._blanks
        for command, makers, values, variables, locate in self._steps:
            for slot, make, is_tensor in makers:
                made = slots[slot] = make()
                addresses[slot] = made.data_ptr() if is_tensor else made.address
            if variables:
                values = values.copy()
                for at, pack, read in variables:
                    values[at] = pack(read(numbers))
            self._launch(command, locate(addresses), values)
            for slot in command.frees:
                slots[slot] = None
        return self._pick(slots) if self._pick else pick(self.commands.results, slots, numbers)

    def serves(self, addresses: Sequence[int]) -> bool:
        return _allows(self.commands, addresses)

    def encoded(
        self,
        addresses: Sequence[int],
        numbers: Sequence[Any],
        origins: Sequence[encoding.Origin],
        returns: tuple[str, ...] | None,
    ) -> bytes | None:
        """The list for the native front, unless it must stay with Python. `returns` is None for a graph."""
        if any(command.future for command in self.commands.commands):
            return None
        try:
            if returns not in self._encoders:
                plans = self._device.queue.encoder  # type: ignore[attr-defined]
                self._encoders[returns] = encoding.ListEncoder(self.commands, returns, plans)
            return self._encoders[returns].encode(addresses[: self.commands.argument_count], numbers, origins)
        except encoding.NotEncodable:
            return None

    def _as_simplest(self) -> tuple[Any, ...]:
        """Most lists launch once, with fixed scalars, and make at most their result. Those need no loop."""
        (command, makers, values, variables, locate), result = self._steps[0], self.commands.results
        if len(self._steps) > 1 or variables or type(result) is not Whole or len(makers) != len(self._blanks):
            return ()
        if [slot for slot, _, _ in makers] not in ([], [result.slot]):
            return ()
        return command, makers[0][1] if makers else None, values, locate, result.slot

    def _step(self, command: Command) -> tuple[Any, ...]:
        """What makes its buffers, its packed scalars, how to pack those that vary, and how to find its places."""
        values, variables = [], []
        for at, (source, dtype) in enumerate(command.scalars):
            varies = any(variables_in(source))
            values.append(b"" if varies else dtype.pack(evaluate(source, ())))
            variables += [(at, dtype.pack, _reader(source))] * varies
        makers = [(slot, *self._maker(slot)) for slot in command.allocates]
        return command, makers, values, variables, _locator(command.places)

    def _maker(self, slot: int) -> tuple[Callable[[], Any], bool]:
        buffer = self.commands.buffers[slot - self.commands.argument_count]
        if isinstance(buffer, int):
            return self._device.memory.allocator(buffer), False
        return tensors.factory(buffer.shape, buffer.strides, buffer.dtype), True


def _locator(places: Sequence[Place]) -> Callable[[Sequence[int]], Sequence[int]]:
    """Gives their addresses, from those of the slots."""
    if len(places) > 1 and not any(offset for _, offset in places):
        return operator.itemgetter(*(slot for slot, _ in places))  # type: ignore[return-value]
    return lambda addresses: [addresses[slot] + offset for slot, offset in places]


def _picker(result: Any) -> Callable[[Sequence[Any]], Any] | None:
    """A quicker `pick`, for a whole slot or a tuple of several."""
    if type(result) is Whole:
        return operator.itemgetter(result.slot)
    is_plain = type(result) is tuple and len(result) > 1 and all(type(part) is Whole for part in result)
    return operator.itemgetter(*(part.slot for part in result)) if is_plain else None


def _reader(source: Any) -> Callable[[Sequence[Any]], Any]:
    """`evaluate`, for a caller that asks about one source again and again."""
    if type(source) is Variable:
        return operator.itemgetter(source.index)
    if type(source) is Computed and len(source.operands) == 1:
        function, read = source.function, _reader(source.operands[0])
        return lambda numbers: function(read(numbers))
    return functools.partial(evaluate, source)


def begin(commands: CommandList, arguments: Sequence[Tensor], addresses: Sequence[int], numbers: list[Any]) -> bool:
    """All that comes before the first launch. Tells whether the list serves these addresses."""
    if commands.allows_aliasing and not _allows(commands, addresses):
        return False
    for check in commands.checks:
        evaluate(check, numbers)
    for generator in commands.draws:
        numbers += next_draw(evaluate(generator, numbers) if generator else None)
    if commands.bumps:
        torch.autograd.graph.increment_version([arguments[slot] for slot in commands.bumps])
    return True


def _allows(commands: CommandList, addresses: Sequence[int]) -> bool:
    allows = commands.allows_aliasing
    return not allows or len(set(map(_handle_of, addresses))) == len(addresses) or allows(tuple(addresses))


def pick(result: Any, slots: Sequence[Any], numbers: Sequence[Any]) -> Any:
    kind = type(result)
    if kind is Whole:
        return slots[result.slot]
    if kind is list or kind is tuple:
        return kind([slots[part.slot] if type(part) is Whole else pick(part, slots, numbers) for part in result])
    if kind is View:
        return _view(slots[result.slot], result)
    if kind is HostScalar:
        word = dtypes.int64.convert(evaluate(result.source, numbers))
        return torch.scalar_tensor(word, dtype=torch.int64, device="cpu")
    return result.clone() if isinstance(result, Tensor) else result


def _view(base: Tensor, view: View) -> Tensor:
    itemsize = view.dtype.itemsize
    if view.dtype == base.dtype:
        result = private.unchecked_view(base, view.shape, view.strides, view.offset // itemsize)
    else:
        offset = (int(base.storage_offset()) * base.itemsize + view.offset) // itemsize
        blank = tensors.empty_strided((0,), (1,), view.dtype)
        result = tensors.place(blank, base.untyped_storage(), offset, view.shape, view.strides)
    if view.is_conj or view.is_neg:
        private.set_conj(result, view.is_conj)
        private.set_neg(result, view.is_neg)
    return result

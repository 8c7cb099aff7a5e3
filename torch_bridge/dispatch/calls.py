"""From a call to its command list: through the cache, and on a miss through its planner."""

import functools
import inspect
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, Protocol

from torch import Tensor, get_default_dtype

from torch_bridge.compat import library, private
from torch_bridge.compat.private import OpOverload, is_torch_function_mode_enabled
from torch_bridge.device import state
from torch_bridge.device.tensors import FLOAT8S, PLAIN_TENSORS
from torch_bridge.dispatch import cache
from torch_bridge.dispatch.call_classes import outline_of
from torch_bridge.dispatch.lowering import Outline, lower, outline
from torch_bridge.dispatch.meta import MakeTensor
from torch_bridge.dispatch.outputs import resize_output
from torch_bridge.dispatch.planner import Planner, ResizeNeeded
from torch_bridge.dispatch.registry import composite
from torch_bridge.dispatch.replay import Replay
from torch_bridge.dispatch.scalars import class_of
from torch_bridge.dispatch.signature import (
    SHORT_SECONDS,
    MetaArguments,
    Name,
    Overridden,
    RunTime,
    as_word,
    scan,
    scan_short,
)
from torch_bridge.dispatch.teaching import origins_of, returns_of


class Planned(Protocol):
    planner: Callable[..., Any]
    run_time: RunTime
    takes_float8: bool
    # The same function as the whole kernel of an overload, which tells the native front how it has served each call.
    teaching: Callable[[OpOverload], library.Kernel]

    def __call__(self, *arguments: Any, **keywords: Any) -> Any: ...


def planned(
    *overloads: OpOverload,
    scalars: Collection[str] = (),
    words: Collection[str] = (),
    casts: bool = False,
    setting: Callable[[], Hashable] = get_default_dtype,
    before: library.Kernel | None = None,
    takes_negated: bool = False,
    takes_float8: bool = False,
) -> Callable[[Callable[..., Any]], Planned]:
    """Makes a planner the kernel of `overloads`. `scalars` names the arguments that may be run-time numbers.

    `words` are run-time numbers too, on whose class nothing depends: seeds and offsets.
    `setting` reads the global state that the plan depends on. native/src/signature.h must read it too.
    `before` serves the calls that the planner cannot, and gives NotImplemented for the rest. It may tell them apart
    only by what is in their signatures, since it is not asked about a call that has a plan.
    `takes_negated` is for the few operators to which torch hands lazily negated tensors.
    `takes_float8` is for those that move or convert elements. As in torch, all others refuse 8-bit floats.
    """

    def decorate(planner: Callable[..., Any]) -> Planned:
        parameters = list(inspect.signature(planner).parameters.values())[1:]
        run_time: dict[Name, Any] = {**dict.fromkeys(scalars, class_of), **dict.fromkeys(words, as_word)}
        if unknown := run_time.keys() - {parameter.name for parameter in parameters}:
            raise TypeError(f"{planner.__name__} has no arguments {sorted(unknown)}")
        for at, parameter in enumerate(parameters):
            if parameter.name in run_time and parameter.kind is not parameter.KEYWORD_ONLY:
                run_time[at] = run_time[parameter.name]
        kernel = functools.wraps(planner)(cached(planner, run_time, setting, before, None, takes_negated, takes_float8))
        return composite(*overloads, casts=casts)(kernel)  # type: ignore[return-value]

    return decorate


def cached(
    planner: Callable[..., Any],
    run_time: RunTime,
    setting: Callable[[], Hashable] = get_default_dtype,
    before: library.Kernel | None = None,
    instead: library.Kernel | None = None,
    takes_negated: bool = False,
    takes_float8: bool = False,
) -> Planned:
    """`planner` as a function of real tensors. `instead` serves the calls whose overlap the plan does not allow."""
    before, instead = (function and library.shielded(function) for function in (before, instead))
    recent, collectors = cache.replays.recent, state.collectors
    guarded = planner if takes_float8 else functools.partial(_without_float8, planner)

    def kernel_for(overload: OpOverload | None) -> library.Kernel:
        name = str(overload or planner.__name__.lstrip("_"))

        def call(*arguments: Any, **keywords: Any) -> Any:
            if (
                0 < len(arguments) < 3
                and type(arguments[-1]) in SHORT_SECONDS
                and type(arguments[0]) in PLAIN_TENSORS
                and not (keywords or collectors or overload or is_torch_function_mode_enabled())
            ):
                short, slots, places, given = scan_short(planner, setting(), run_time, *arguments)
                known = recent.get((*short, *map(Tensor.is_neg, slots)) if takes_negated else short)
                if type(known) is Replay and (result := known.run(slots, places, given)) is not NotImplemented:
                    return result
            key: list[Any] = [planner, setting()]
            tensors: list[Any] = []
            addresses: list[int] = []
            numbers: list[Any] = []
            try:
                if is_torch_function_mode_enabled():
                    raise Overridden
                scan(enumerate(arguments), run_time, key, tensors, addresses, numbers)
                if keywords:
                    key += keywords
                    scan(keywords.items(), run_time, key, tensors, addresses, numbers)
            except Overridden:
                key.clear()  # a new attempt in here would put this exception into its errors
            if not key:
                with private.without_torch_function():
                    return call(*arguments, **keywords)
            if takes_negated:
                for tensor in tensors:
                    key.append(tensor.is_neg())
            replay = None if collectors else recent.get(tuple(key))
            if type(replay) is not Replay:
                if before and (result := before(*arguments, **keywords)) is not NotImplemented:
                    return result
                if any(map(Tensor.is_conj, tensors)):  # torch leaves this to the kernels of matrix products
                    arguments, keywords = private.tree_map_only(Tensor, Tensor.resolve_conj, (arguments, keywords))
                    return plain(*arguments, **keywords)
                replay = _find_or_plan(
                    key, tensors, name, functools.partial(trace, guarded, run_time, arguments, keywords)
                )
                if isinstance(replay, ResizeNeeded):
                    resize_output(tensors[replay.slot], replay.shape, replay.strides)
                    return plain(*arguments, **keywords)  # no longer the call that the native front has missed
            if overload and type(replay) is Replay and replay.serves(addresses):
                items: Any = *enumerate(arguments), *keywords.items()
                origins, returns = origins_of(overload, items, run_time, numbers), returns_of(overload)
                description = replay.encoded(addresses, numbers, origins, returns)
                if description and type(result := private.native_call("learn_and_replay")(description)) is not str:
                    return result
            result = replay.run(tensors, addresses, numbers)
            return instead(*arguments, **keywords) if result is NotImplemented and instead else result

        return library.needs_no_shield(call)

    plain: Any = kernel_for(None)
    plain.planner, plain.run_time, plain.teaching = planner, run_time, kernel_for
    plain.takes_float8 = takes_float8
    return plain  # type: ignore[no-any-return]


def _without_float8(planner: Callable[..., Any], plan: Planner, /, *arguments: Any, **keywords: Any) -> Any:
    refuse_float8(planner.__name__, *plan.slots)
    result = planner(plan, *arguments, **keywords)
    refuse_float8(planner.__name__, *plan.slots)  # a `dtype` argument may have asked for one
    return result


def refuse_float8(name: str, *tensors: Tensor) -> None:
    for tensor in tensors:
        if tensor.dtype in FLOAT8S:
            raise NotImplementedError(
                f'"{name.lstrip("_")}" not implemented for {tensor.dtype}. '
                "Convert the tensor to a wider dtype first, or multiply with torch._scaled_mm"
            )


def _find_or_plan(key: Sequence[Any], tensors: Sequence[Tensor], name: str, plan: Callable[..., Outline]) -> Any:
    """Something with the `run` of a Replay, or what must be resized first."""
    collector, frozen = state.collector(), tuple(key)
    known = collector.replays if collector else cache.replays
    if (found := known.get(frozen)) is not None:
        return found
    try:
        planned = outline_of([*key, bool(collector)], tensors, functools.partial(plan, bool(collector)))
    except ResizeNeeded as needed:
        return known.keep(frozen, ResizeNeeded(needed.slot, needed.shape, needed.strides))
    return known.keep(
        frozen, collector.replay(planned) if collector else Replay(lower(planned, name, cache.command_for))
    )


def trace(
    planner: Callable[..., Any],
    run_time: RunTime,
    arguments: Sequence[Any],
    keywords: dict[str, Any],
    all_tensors: bool,
    make_argument: MakeTensor,
    make_new: MakeTensor,
) -> Outline:
    meta = MetaArguments(make_argument)
    arguments = [meta.replace(value, at in run_time) for at, value in enumerate(arguments)]
    keywords = {name: meta.replace(value, name in run_time) for name, value in keywords.items()}
    plan = Planner(meta.tensors, meta.number_count, make_new)
    return outline(plan, planner(plan, *arguments, **keywords), all_tensors)

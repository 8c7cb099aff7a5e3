"""Distributions that are drawn by rejection: gamma, Dirichlet, Poisson and binomial.

All elements propose at once, until each has had a proposal accepted. Only that one flag is read by the host.
"""

from collections.abc import Callable

import torch
from torch import Generator, Tensor

from clgen.ir import dtypes
from clgen.ir.expressions import apply
from torch_bridge.device import state
from torch_bridge.dispatch import Planner, aten, broadcast_shape, composite, planned
from torch_bridge.operators.checks import check_floating

_SMALL_MEAN = 10  # below it, Hörmann's envelopes do not hold, and counting events is quick


def _precise(name: str, parameter: Tensor) -> Tensor:
    """The acceptance tests subtract large logarithms from each other."""
    check_floating(name, parameter)
    return parameter.to(torch.float64 if state.device().info.has_float64 else torch.float32)


def _uniform(like: Tensor, generator: Generator | None) -> Tensor:
    return torch.empty_like(like).uniform_(generator=generator)


def _first_accepted(like: Tensor, wanted: Tensor, propose: Callable[[], tuple[Tensor, Tensor]]) -> Tensor:
    """Draws the `wanted` elements. The others keep the values of `like`."""
    while wanted.any():
        proposal, is_accepted = propose()
        like, wanted = torch.where(wanted, proposal, like), wanted & ~is_accepted
    return like


def _events_within(time: Tensor, wait: Callable[[], Tensor]) -> Tensor:
    count, left = torch.zeros_like(time), time - wait()
    while (is_within := left >= 0).any():
        count, left = count + is_within, left - wait()
    return count


def _log_gamma_variates(shape: Tensor, generator: Generator | None) -> Tensor:
    """Marsaglia and Tsang, "A simple method for generating gamma variables" (2000)."""
    scale = torch.where(shape < 1, shape + 1, shape) - 1 / 3

    def propose() -> tuple[Tensor, Tensor]:
        normal = torch.empty_like(shape).normal_(generator=generator)
        cube = (1 + normal * (9 * scale).rsqrt()) ** 3
        return scale * cube, _uniform(shape, generator).log() < normal**2 / 2 + scale * (1 - cube + cube.log())

    logarithm = _first_accepted(shape, shape.isfinite() & (shape > 0), propose).log()
    return torch.where(shape < 1, logarithm + (-_uniform(shape, generator)).log1p() / shape, logarithm)


@composite(aten._standard_gamma.default)
def standard_gamma(shape: Tensor, generator: Generator | None = None) -> Tensor:
    variates = _log_gamma_variates(_precise("gamma", shape), generator).exp()
    return variates.to(shape.dtype).clamp(min=torch.finfo(shape.dtype).tiny)


@composite(aten._sample_dirichlet.default)
def dirichlet(concentration: Tensor, generator: Generator | None = None) -> Tensor:
    shares = _log_gamma_variates(_precise("dirichlet", concentration), generator).softmax(-1)
    limits = torch.finfo(concentration.dtype)
    return shares.to(concentration.dtype).clamp(limits.tiny, 1 - limits.eps / 2)


def _slope(plan: Planner, name: str, *tensors: Tensor) -> Tensor:
    """Differences of digammas cancel, so it is found in float64 where the device has that."""
    check_floating(name, tensors[0])
    if others := {tensor.dtype for tensor in tensors} - {tensors[0].dtype}:
        raise RuntimeError(f"Found dtype {others.pop()} but expected {tensors[0].dtype}")
    real = dtypes.float64 if state.describe(None).has_float64 else dtypes.float32
    result = plan.empty(broadcast_shape(*(tensor.shape for tensor in tensors)), tensors[0].dtype)
    return plan.map(lambda *values: apply(name, *(value.cast(real) for value in values)), result, *tensors)


@planned(aten._standard_gamma_grad.default)
def standard_gamma_gradient(plan: Planner, shape: Tensor, draw: Tensor) -> Tensor:
    return _slope(plan, "gamma_draw_slope", shape, draw)


@planned(aten._dirichlet_grad.default)
def dirichlet_gradient(plan: Planner, draw: Tensor, concentration: Tensor, total: Tensor) -> Tensor:
    return _slope(plan, "beta_draw_slope", concentration, total, draw)


def _transformed_rejection(
    wanted: Tensor,
    others: Tensor,
    envelope: tuple[Tensor, Tensor, Tensor, Tensor, Tensor],
    log_probability: Callable[[Tensor], Tensor],
    generator: Generator | None,
) -> Tensor:
    """Hörmann's method for counts. `envelope` is what his papers of 1993 call a, b, c, alpha and v_r."""
    tail, width, centre, height, surely_below = envelope

    def propose() -> tuple[Tensor, Tensor]:
        place, level = _uniform(centre, generator) - 0.5, _uniform(centre, generator)
        margin = 0.5 - place.abs()
        count = ((2 * tail / margin + width) * place + centre).floor()
        is_below = (level * height / (tail / margin**2 + width)).log() < log_probability(count)
        return count, (count >= 0) & (is_below | ((margin >= 0.07) & (level <= surely_below)))

    return _first_accepted(others, wanted, propose)


@composite(aten.poisson.default)
def poisson(rates: Tensor, generator: Generator | None = None) -> Tensor:
    rate = _precise("poisson", rates)
    if not (rate >= 0).all():
        raise RuntimeError("invalid Poisson rate, expected rate to be non-negative")
    is_small, width = rate < _SMALL_MEAN, 0.931 + 2.53 * rate.sqrt()
    few = _events_within(rate.where(is_small, -1), lambda: torch.empty_like(rate).exponential_(generator=generator))
    envelope = (
        0.02483 * width - 0.059,
        width,
        rate + 0.43,
        1.1239 + 1.1328 / (width - 3.4),
        0.9277 - 3.6224 / (width - 2),
    )

    def log_probability(count: Tensor) -> Tensor:
        return count * rate.log() - rate - (count + 1).lgamma()

    wanted, others = ~is_small & rate.isfinite(), few.where(is_small, rate)
    return _transformed_rejection(wanted, others, envelope, log_probability, generator).to(rates.dtype)


@composite(aten.binomial.default)
def binomial(counts: Tensor, probabilities: Tensor, generator: Generator | None = None) -> Tensor:
    if counts.dtype != probabilities.dtype:
        raise RuntimeError(f"Found dtype {probabilities.dtype} but expected {counts.dtype}")
    trials, given = torch.broadcast_tensors(
        _precise("binomial", counts).clamp(min=0), _precise("binomial", probabilities)
    )
    chance = torch.minimum(given, 1 - given).clamp(min=0)  # of the rarer outcome, which is what is counted
    mean, log_miss = trials * chance, (-chance).log1p()
    is_small, deviation, mode = mean < _SMALL_MEAN, (mean * (1 - chance)).sqrt(), (mean + chance).floor()
    few = _events_within(
        trials.where(is_small & (chance > 0), -1),
        lambda: (torch.empty_like(mean).exponential_(generator=generator) / log_miss.abs()).ceil(),
    )
    width = 1.15 + 2.53 * deviation
    tail, height = 0.0248 * width + 0.01 * chance - 0.0873, (2.83 + 5.1 / width) * deviation

    def log_weight(count: Tensor) -> Tensor:
        return count * (chance.log() - log_miss) - (count + 1).lgamma() - (trials - count + 1).lgamma()

    rarer = _transformed_rejection(
        ~is_small & mean.isfinite(),
        few.where(is_small, mean),
        (tail, width, mean + 0.5, height, 0.92 - 4.2 / width),
        lambda count: log_weight(count) - log_weight(mode),
        generator,
    )
    return torch.where(given > 0.5, trials - rarer, rarer).to(counts.dtype)

"""A Gaussian process that predicts log time from settings, and says which candidates are worth a trial."""

import math

import numpy as np

from clgen.ir.layout import Array
from clgen.kernels.space import Settings, Space

MAX_POINTS = 192  # fitting is cubic, and must stay far cheaper than a build
NOISE = 0.02
OPTIMISM = 1.0  # standard deviations


class Encoding:
    """Settings as a point: a number by its rank among the knob's values, a word by an axis of its own."""

    def __init__(self, space: Space) -> None:
        knobs: dict[str, set[int | str]] = {}
        for grid in space.grids:
            for knob, values in grid.knobs.items():
                knobs.setdefault(knob, set()).update(values)
        self._places: dict[tuple[str, int | str], tuple[int, float]] = {}
        self._width = 0
        for knob, choices in knobs.items():
            numbers = sorted(value for value in choices if isinstance(value, int))
            for rank, number in enumerate(numbers):
                self._places[knob, number] = self._width, (rank + 1) / math.sqrt(max(len(numbers) - 1, 2))
            self._width += bool(numbers)
            for word in sorted(value for value in choices if isinstance(value, str)):
                self._places[knob, word] = self._width, 0.6
                self._width += 1

    def __call__(self, settings: Settings) -> Array:
        point = np.zeros(self._width)
        for item in settings.items():
            axis, position = self._places[item]
            point[axis] = position
        return point


def choose_promising(points: Array, times: Array, candidates: Array, count: int) -> tuple[list[int], Array]:
    """The indices of `count` candidates to try, and every candidate's score. A failure's time is infinite."""
    if len(times) > MAX_POINTS:
        order, half = np.argsort(times), MAX_POINTS // 2
        kept = order[np.r_[:half, np.linspace(half, len(times) - 1, half).astype(int)]]
        points, times = points[kept], times[kept]
    targets = _targets(times)
    scales = _fit_scales(points, targets)
    points, candidates = points * scales, candidates * scales
    whitener = np.linalg.inv(np.linalg.cholesky(_covariance(points, points) + NOISE * np.eye(len(points))))
    projections = whitener @ _covariance(points, candidates)
    whitened = whitener @ targets
    mean = whitened @ projections
    amplitude = math.sqrt(whitened @ whitened / len(points)) or 1.0
    variance = 1 - np.sum(projections**2, axis=0)
    picks: list[int] = []
    for _ in range(count):
        scores = OPTIMISM * amplitude * np.sqrt(np.maximum(variance, 0)) - mean
        scores[picks] = -np.inf
        pick = int(np.argmax(scores))
        picks.append(pick)
        # Its trial will settle its surroundings too, so the rest of the batch looks elsewhere.
        shared = _covariance(candidates[pick : pick + 1], candidates)[0] - projections[:, pick] @ projections
        row = shared / math.sqrt(max(variance[pick], 0) + NOISE)
        projections, variance = np.vstack([projections, row]), variance - row**2
    return picks, scores


def _targets(times: Array) -> Array:
    """Standardised speed relative to the best, negated: a cliff of 50× then counts little more than one of 5×."""
    times = np.maximum(times, 1e-3)
    targets: Array = -times.min() / times
    return (targets - targets.mean()) / (targets.std() or 1.0)


def _distances(first: Array, second: Array) -> Array:
    squares = np.sum(first**2, axis=1)[:, None] + np.sum(second**2, axis=1) - 2 * first @ second.T
    distances: Array = np.sqrt(3 * np.maximum(squares, 0))
    return distances


def _covariance(first: Array, second: Array) -> Array:
    """Matérn 3/2, which tolerates kinks."""
    distances = _distances(first, second)
    covariance: Array = (1 + distances) * np.exp(-distances)
    return covariance


def _fit_scales(points: Array, targets: Array) -> Array:
    """How much each axis matters: a few steps up the likelihood, held near a common value while data are few."""
    prior = math.log(0.35)
    logarithms = np.full(points.shape[1], prior)
    for step in (0.5, 0.4, 0.3, 0.2, 0.1):
        scaled = points * np.exp(logarithms)
        distances = _distances(scaled, scaled)
        decay = np.exp(-distances)
        inverse = np.linalg.inv((1 + distances) * decay + NOISE * np.eye(len(points)))
        weights = inverse @ targets
        amplitude = targets @ weights / len(points) or 1.0
        slopes = (np.outer(weights, weights) / amplitude - inverse) * decay
        gradient = -3 * (slopes.sum(axis=1) @ scaled**2 - np.sum(scaled * (slopes @ scaled), axis=0))
        logarithms += step * np.tanh(gradient - 2 * (logarithms - prior))
    return np.exp(logarithms)

"""Activations and their gradients."""

import math

from clgen.ir.expressions import Expression, apply, constant, where
from torch_bridge.operators.pointwise import layouts
from torch_bridge.operators.pointwise.comparisons import clamp
from torch_bridge.operators.pointwise.row import Row, call

_exp, _tanh, _log1p, _conjugate = call("exp"), call("tanh"), call("log1p"), call("conjugate")

_GELU_SCALE, _GELU_CUBIC = math.sqrt(2 / math.pi), 0.044715


def sigmoid(x: Expression) -> Expression:
    return 1 / (1 + _exp(-x))


def _normal_probability(x: Expression) -> Expression:
    return 0.5 * (1 + apply("erf", x * math.sqrt(0.5)))


def _gelu_tanh(x: Expression) -> Expression:
    return _tanh(_GELU_SCALE * (x + _GELU_CUBIC * (x * x * x)))


def gelu(x: Expression, approximate: str) -> Expression:
    return 0.5 * x * (1 + _gelu_tanh(x)) if approximate == "tanh" else x * _normal_probability(x)


def _gelu_backward(gradient: Expression, x: Expression, approximate: str) -> Expression:
    if approximate != "tanh":
        return gradient * (_normal_probability(x) + x * _exp(-0.5 * x * x) * (1 / math.sqrt(2 * math.pi)))
    curve, inner_slope = _gelu_tanh(x), _GELU_SCALE * (1 + 3 * _GELU_CUBIC * (x * x))
    return gradient * (0.5 * (1 + curve) + 0.5 * x * (1 - curve * curve) * inner_slope)


def _elu(x: Expression, alpha: Expression, scale: Expression, input_scale: Expression) -> Expression:
    return where(x <= 0, apply("expm1", x * input_scale) * (alpha * scale), x * scale)


def _elu_backward(
    gradient: Expression, alpha: Expression, scale: Expression, input_scale: Expression, is_result: bool, x: Expression
) -> Expression:
    slope = x + alpha * scale if is_result else alpha * scale * _exp(x * input_scale)
    return where(x <= 0, gradient * input_scale * slope, gradient * scale)


def _softplus(x: Expression, beta: Expression, threshold: Expression) -> Expression:
    return where(x * beta > threshold, x, _log1p(_exp(x * beta)) / beta)


def _softplus_backward(gradient: Expression, x: Expression, beta: Expression, threshold: Expression) -> Expression:
    return where(x * beta > threshold, gradient, gradient * sigmoid(x * beta))


def _mish_backward(gradient: Expression, x: Expression) -> Expression:
    curve = _tanh(_log1p(_exp(x)))
    return gradient * (curve + x * sigmoid(x) * (1 - curve * curve))


def _log_sigmoid(x: Expression) -> tuple[Expression, Expression]:
    decay = _exp(-abs(x))
    return apply("minimum", x, 0) - _log1p(decay), decay


def _logit(x: Expression, eps: Expression | None) -> Expression:
    if eps is not None:
        x = where(eps < 0, x, where(x < eps, eps, where(x > 1 - eps, 1 - eps, x)))
    return apply("log", x / (1 - x))


def _logit_backward(gradient: Expression, x: Expression, eps: Expression | None) -> Expression:
    inside = gradient / (x * (1 - x))
    unclamped = where((x < 0) | (x > 1), math.nan, inside)
    return unclamped if eps is None else where(eps < 0, unclamped, where((x < eps) | (x > 1 - eps), 0, inside))


def _hardswish_backward(gradient: Expression, x: Expression) -> Expression:
    return where(x <= -3, 0, where(x < 3, gradient * (x / 3 + 0.5), gradient))


def _shrink(kept: Expression, x: Expression, width: Expression) -> Expression:
    return where((x >= -width) & (x <= width), 0, kept)


ROWS = [
    Row("relu", lambda x: apply("maximum", x, 0)),
    Row("threshold", lambda x, threshold, value: where(x <= threshold, value, x)),
    Row("threshold_backward", lambda gradient, x, limit: where(x <= limit, 0, gradient), layout=layouts.last_first),
    Row("leaky_relu", lambda x, slope: where(x > 0, x, x * slope)),
    Row(
        "leaky_relu_backward",
        lambda gradient, x, slope, is_result: where(x > 0, gradient, gradient * slope),
        layout=layouts.last_first,
    ),
    Row("_prelu_kernel", lambda x, slope: where(x > 0, x, x * slope), layout=layouts.like_first),
    Row(
        "_prelu_kernel_backward",
        lambda gradient, x, slope: (where(x > 0, gradient, gradient * slope), where(x > 0, 0, gradient * x)),
    ),
    Row("elu", _elu),
    Row("elu_backward", _elu_backward),
    Row(
        "celu",
        lambda x, alpha: _elu(x, alpha, constant(1, x.dtype), 1 / alpha),
    ),
    Row("gelu", gelu),
    Row("gelu_backward", _gelu_backward),
    Row("sigmoid", sigmoid),
    Row("sigmoid_backward", lambda gradient, y: gradient * _conjugate((1 - y) * y)),
    Row("tanh_backward", lambda gradient, y: gradient * _conjugate(1 - y * y)),
    Row("silu", lambda x: x / (1 + _exp(-x))),
    Row("silu_backward", lambda gradient, x: gradient * sigmoid(x) * (1 + x * (1 - sigmoid(x)))),
    Row("mish", lambda x: x * _tanh(_log1p(_exp(x)))),
    Row("mish_backward", _mish_backward),
    Row("softplus", _softplus),
    Row("softplus_backward", _softplus_backward),
    Row("log_sigmoid_forward", _log_sigmoid, layout=layouts.contiguous),
    Row("log_sigmoid_backward", lambda gradient, x, buffer: gradient * sigmoid(-x)),
    Row("logit", _logit),
    Row("logit_backward", _logit_backward),
    Row(
        "hardtanh",
        clamp,
        layout=layouts.like_first,
    ),
    Row("hardtanh_backward", lambda gradient, x, lowest, highest: where((x <= lowest) | (x >= highest), 0, gradient)),
    Row("hardsigmoid", lambda x: clamp(x + 3, 0, 6) / 6),
    Row("hardsigmoid_backward", lambda gradient, x: where((x > -3) & (x < 3), gradient / 6, 0)),
    Row("hardswish", lambda x: x * clamp(x + 3, 0, 6) / 6),
    Row("hardswish_backward", _hardswish_backward),
    Row("hardshrink", lambda x, width: _shrink(x, x, width), rounded=("lambd",)),
    Row("softshrink", lambda x, width: _shrink(x - apply("copysign", width, x), x, width)),
    *(Row(name, _shrink, rounded=("lambd",)) for name in ("hardshrink_backward", "softshrink_backward")),
]

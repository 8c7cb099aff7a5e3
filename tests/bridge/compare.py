"""Runs a function on the CPU and on the device, and compares everything that a user could observe."""

import warnings

import pytest
import torch
from torch.utils._pytree import tree_leaves, tree_map

import torch_bridge  # noqa: F401

DEVICE = "ocl"
WIDEST = torch.float64 if torch.ocl.get_device_properties().has_float64 else torch.float32
needs_float64 = pytest.mark.skipif(WIDEST is not torch.float64, reason="the device has no float64")


def randn(*shape, dtype=torch.float32, seed=0):
    """Seeded values of any dtype: normal floats, small integers or fair booleans. Each shape gets its own values."""
    generator = torch.Generator().manual_seed(hash((seed, *shape)) % 2**31)
    if dtype.is_floating_point or dtype.is_complex:
        return torch.randn(shape, dtype=dtype, generator=generator)
    lowest, highest = (0, 2) if dtype == torch.bool else (-9 if dtype.is_signed else 0, 10)
    return torch.randint(lowest, highest, shape, generator=generator).to(dtype)


def random_view(generator, shape, dtype=torch.float32):
    """A view of `shape`, or of one that broadcasts to it, with any order, gaps and offset."""
    shape = [1 if generator.random() < 0.2 else size for size in shape[generator.randint(0, 1) :]]
    order, steps = generator.sample(range(len(shape)), len(shape)), [generator.choice((1, 1, 2)) for _ in shape]
    base = randn(*[shape[dim] * steps[dim] + 1 for dim in order], dtype=dtype, seed=generator.randrange(99))
    base = base.permute([order.index(dim) for dim in range(len(shape))])
    return base[tuple(slice(1, None, step) for step in steps)]


class OnHost:
    """Marks a tensor argument that stays on the CPU in both runs."""

    def __init__(self, tensor):
        self.tensor = tensor


def compare(function, *arguments, gradients=False, strides=True, rtol=None, atol=None, **keywords):
    """Checks `function(*arguments, **keywords)` on the device against the CPU, and returns the device's result.

    Tensors, also in lists, are copied with their whole storages, so strides, offsets and aliasing carry over.
    Compared are the results' values, dtypes and strides, which arguments they alias, and the arguments' storages
    afterwards, gaps included. With `gradients`, also the gradients of all floating-point and complex arguments.
    """
    expected, actual = (_Run(device, function, arguments, keywords, gradients) for device in ("cpu", DEVICE))
    tolerances = {} if rtol is None and atol is None else {"rtol": rtol or 0, "atol": atol or 0}
    for kind in ("results", "storages", "gradients"):
        for index, (got, wanted) in enumerate(zip(getattr(actual, kind), getattr(expected, kind), strict=True)):
            _assert_same(f"{kind}[{index}]", got, wanted, strides and kind == "results", tolerances)
    assert actual.aliases == expected.aliases, "the results alias other arguments than on the CPU"
    return actual.result


def compare_errors(function, *arguments, match=None, **keywords):
    """Checks that the device raises the CPU's kind of error, with the CPU's message or else one with `match` in it."""
    with pytest.raises(Exception) as expected:
        _Run("cpu", function, arguments, keywords, False)
    with pytest.raises(expected.type, match=match) as actual:
        _Run(DEVICE, function, arguments, keywords, False)
        torch.ocl.synchronize()
    if match is None:
        assert str(actual.value).splitlines()[0] == str(expected.value).splitlines()[0]


class _Run:
    def __init__(self, device, function, arguments, keywords, gradients):
        self._device, self._bases, self._tensors, self._differentiate = device, {}, [], gradients
        arguments, keywords = tree_map(self._move, (arguments, keywords))
        self.result = function(*arguments, **keywords)
        self.results = tree_leaves(self.result)
        self.aliases = [[result is tensor for tensor in self._tensors] for result in self.results]
        self.gradients = self._gradients() if gradients else []
        self.storages = [base.view(dtype) for base, dtype in self._bases.values()]

    def _move(self, value):
        if isinstance(value, OnHost):
            return value.tensor.clone()
        if not isinstance(value, torch.Tensor):
            return value
        storage = value.untyped_storage()
        if storage._cdata not in self._bases:
            raw = torch.empty(0, dtype=torch.uint8).set_(storage).to(self._device, copy=True)
            self._bases[storage._cdata] = raw, value.dtype if raw.numel() else torch.uint8
        moved = torch.empty(0, dtype=value.dtype, device=self._device)
        if storage.nbytes():
            base = self._bases[storage._cdata][0].untyped_storage()
            moved.set_(base, value.storage_offset(), value.shape, value.stride())
        else:
            moved = torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device=self._device)
        moved = moved.conj() if value.is_conj() else moved
        moved = moved._neg_view() if value.is_neg() else moved
        if self._differentiate and (value.is_floating_point() or value.is_complex()):
            moved = moved.detach().requires_grad_()
        self._tensors.append(moved)
        return moved

    def _gradients(self):
        outputs = [result for result in self.results if isinstance(result, torch.Tensor) and result.requires_grad]
        seeds = [randn(*output.shape, dtype=output.dtype, seed=99).to(self._device) for output in outputs]
        inputs = [tensor for tensor in self._tensors if tensor.requires_grad]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Casting complex values to real")
            return torch.autograd.grad(outputs, inputs, seeds, allow_unused=True)


def _assert_same(label, actual, expected, strides, tolerances):
    if not isinstance(expected, torch.Tensor):
        assert type(actual) is type(expected), label
        if isinstance(expected, float | complex):
            assert actual == pytest.approx(expected, rel=1e-6, nan_ok=True), label
        else:
            assert actual == expected, label
        return
    assert actual.device.type == DEVICE, f"{label} is on {actual.device}"
    tolerances = tolerances if expected.is_floating_point() or expected.is_complex() else {}
    torch.testing.assert_close(
        actual.detach().cpu(), expected.detach(), equal_nan=True, msg=lambda text: f"{label}: {text}", **tolerances
    )
    if strides and expected.numel():
        # The stride of a dimension of size 1 is never used.
        steps = [[t.stride(dim) for dim in range(t.dim()) if t.size(dim) > 1] for t in (actual, expected)]
        assert steps[0] == steps[1], f"{label} has strides {actual.stride()}, not {expected.stride()}"

"""The upsample operators, which `interpolate` chooses from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from clgen.ir.layout import Shape
from clgen.kernels.resample import InterpolationProblem
from torch_bridge.dispatch import Planner, aten, format_strides, on_cpu, operand, planned, suggested_format
from torch_bridge.operators.checks import check_floating, check_tensor
from torch_bridge.operators.resampling.shapes import result_shape


@dataclass(frozen=True)
class _Resizing:
    name: str
    rank: int
    filter: str
    backward_keeps_format: bool = False

    def forward(self, plan: Planner, image: Tensor, sizes: Sequence[int], *options: Any) -> Tensor:
        shape = self._shape(image.shape, sizes, options)
        if not image.dtype.is_floating_point:
            on_cpu(getattr(aten, self.name).default, image, [2] * self.rank, *options)
            if image.dtype != torch.uint8:
                check_floating(self.name, image)
        align_corners, factors = self._settings(image.shape, image.dtype, sizes, options)
        memory_format = suggested_format(image)
        if image.dtype == torch.uint8 and not self._is_nearest:
            # Bytes are rounded after each pass, so the order counts: rows first, as on the CPU.
            for dim in (-1, -2):
                wanted = (*shape[:-2], image.size(-2), shape[-1]) if dim == -1 else shape
                result = plan.empty(wanted, image.dtype, format_strides(wanted, memory_format))
                self._run(plan, image.movedim(dim, -1), result.movedim(dim, -1), (factors[dim],), align_corners)
                image = result
            return image
        result = plan.empty(shape, image.dtype, format_strides(shape, memory_format))
        self._run(plan, image, result, factors, align_corners)
        return result

    def backward(
        self, plan: Planner, gradient: Tensor, sizes: Sequence[int], shape: Sequence[int], *options: Any
    ) -> Tensor:
        check_tensor("grad_output", gradient, self._shape(shape, sizes, options), gradient.dtype)
        check_floating(f"{self.name}_backward", gradient)
        memory_format = suggested_format(gradient) if self.backward_keeps_format else None
        result = plan.empty(shape, gradient.dtype, format_strides(shape, memory_format))
        align_corners, factors = self._settings(shape, gradient.dtype, sizes, options)
        self._run(plan, gradient, result, factors, align_corners, backward=True)
        return result

    @property
    def _is_nearest(self) -> bool:
        return self.filter.startswith("nearest")

    @property
    def _antialias(self) -> bool:
        return self.name.endswith("_aa")

    def _shape(self, shape: Sequence[int], sizes: Sequence[int], options: Sequence[Any]) -> Shape:
        if len(shape) != self.rank + 2:
            raise RuntimeError(f"It is expected input_size equals to {self.rank + 2}, but got size {len(shape)}")
        return result_shape(getattr(aten, self.name).default, shape, len(shape), sizes, *options)

    def _settings(
        self, shape: Sequence[int], dtype: torch.dtype, sizes: Sequence[int], options: Sequence[Any]
    ) -> tuple[bool, tuple[float, ...]]:
        """`align_corners` and the factors. A factor is 0 where torch goes by the sizes alone."""
        align_corners, *scales = (False, *options) if self._is_nearest else options
        factors = []
        for size, count, scale in zip(shape[2:], sizes, scales + [None] * self.rank, strict=False):
            if self._is_nearest:
                is_ignored = self.name == "upsample_nearest2d" and count in (size, 2 * size)
            else:
                is_ignored = count == size and (self.filter == "linear" or self._antialias or dtype == torch.uint8)
            factors.append(0.0 if is_ignored or scale is None or not scale > 0 else float(scale))
        return align_corners, tuple(factors)

    def _run(
        self,
        plan: Planner,
        source: Tensor,
        result: Tensor,
        factors: tuple[float, ...],
        align_corners: bool,
        backward: bool = False,
    ) -> None:
        options = self.filter, factors, align_corners, self._antialias, backward
        plan.run(InterpolationProblem(operand(source), operand(result), *options), [source], [result])


for _resizing in (
    *(_Resizing(f"upsample_nearest{rank}d", rank, "nearest", rank == 2) for rank in (1, 2, 3)),
    *(_Resizing(f"_upsample_nearest_exact{rank}d", rank, "nearest_exact", rank == 2) for rank in (1, 2, 3)),
    _Resizing("upsample_linear1d", 1, "linear"),
    _Resizing("upsample_bilinear2d", 2, "linear", True),
    _Resizing("upsample_trilinear3d", 3, "linear", True),
    _Resizing("upsample_bicubic2d", 2, "cubic"),
    _Resizing("_upsample_bilinear2d_aa", 2, "linear", True),
    _Resizing("_upsample_bicubic2d_aa", 2, "cubic"),
    _Resizing("_upsample_lanczos2d_aa", 2, "lanczos"),
):
    if hasattr(aten, _resizing.name):  # older versions of torch lack the Lanczos filter
        planned(getattr(aten, _resizing.name).default)(_resizing.forward)
        planned(getattr(aten, f"{_resizing.name}_backward").default)(_resizing.backward)

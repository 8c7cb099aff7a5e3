"""`deform_conv2d`: the image is sampled at each tap's own place, and a product with the weights follows."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from clgen.ir.expressions import counter
from clgen.kernels.resample import GridSampleProblem
from torch_bridge.dispatch import Planner, operand, planned
from torch_bridge.operators.checks import check_floating
from torch_bridge.operators.resampling.grids import sampling_gradients

_MOST_SAMPLES = 2**26  # that are stored at one time, unless one image has more


class _Convolution:
    """Computes in at least float32, since 16 bits cannot hold a place in an image."""

    def __init__(self, image: Tensor, weight: Tensor, offset: Tensor, mask: Tensor, options: Any) -> None:
        *geometry, self.groups, self.offset_groups, self.has_mask = options
        stride, padding, dilation = geometry[0:2], geometry[2:4], geometry[4:6]
        check_floating("deform_conv2d", image)
        if not image.dim() == weight.dim() == offset.dim() == 4 or min(*stride, *dilation) < 1 or min(padding) < 0:
            raise RuntimeError(
                "deform_conv2d needs 4 dimensions, positive strides and dilations, and no negative padding"
            )
        if any(each.dtype != image.dtype for each in (weight, offset, mask)[: 2 + self.has_mask]):
            raise RuntimeError(f"deform_conv2d expected weight, offset and mask of the input's type, {image.dtype}")
        (batch, channels), taps = image.shape[:2], weight.size(2) * weight.size(3)
        if weight.size(1) * self.groups != channels or len(weight) % self.groups or channels % self.offset_groups:
            raise RuntimeError(
                f"deform_conv2d cannot share {channels} channels and a weight of {list(weight.shape)} among "
                f"{self.groups} groups and {self.offset_groups} offset groups"
            )
        sides = zip(image.shape[2:], weight.shape[2:], stride, padding, dilation, strict=True)
        self.sizes = [(size + 2 * pad - gap * (tap - 1) - 1) // step + 1 for size, tap, step, pad, gap in sides]
        for name, tensor, count in (("offset", offset, 2), ("mask", mask, 1))[: 1 + self.has_mask]:
            if list(tensor.shape) != (wanted := [batch, count * self.offset_groups * taps, *self.sizes]):
                raise RuntimeError(f"deform_conv2d expected {name} of size {wanted}, but got {list(tensor.shape)}")
        self.real = torch.promote_types(image.dtype, torch.float32)
        self.weight = weight.to(self.real).reshape(self.groups, len(weight) // self.groups, weight.size(1) * taps)
        self._tensors, self._taps = (image, offset, mask), weight.shape[2:]
        self._geometry = stride, padding, dilation

    def parts(self) -> Iterator[tuple[slice, Tensor, Tensor, Tensor | None]]:
        """For some images at a time, with each offset group as an image: the planes, the places and the mask."""
        (image, offset, mask), positions = self._tensors, self.sizes[0] * self.sizes[1]
        step = max(_MOST_SAMPLES // max(image.size(1) * self._taps.numel() * positions, 1), 1)
        for first in range(0, len(image), step):
            some = slice(first, first + step)
            planes = image[some].to(self.real).reshape(-1, image.size(1) // self.offset_groups, *image.shape[2:])
            shifts = offset[some].reshape(len(planes), *self._taps, 2, *self.sizes)
            places = _places(shifts, self.real, *self._geometry).view(len(planes), -1, positions, 2)
            yield some, planes, places, mask[some].reshape(len(planes), 1, -1, positions) if self.has_mask else None

    def columns(self, samples: Tensor, mask: Tensor | None) -> Tensor:
        """[images, groups, a group's channels and taps, positions]"""
        masked = samples if mask is None else samples * mask
        return masked.view(-1, self.groups, self.weight.size(2), samples.size(3))


@planned()
def _places(plan: Planner, shifts: Tensor, real: torch.dtype, stride: Any, padding: Any, dilation: Any) -> Tensor:
    """`shifts` is [images, tap rows, tap columns, down and across, rows, columns]. A place has across first."""
    places = plan.empty((*shifts.shape[:3], *shifts.shape[4:], 2), real)
    for at in range(2):
        weights = [0] * 5
        weights[1 + at], weights[3 + at] = dilation[at], stride[at]
        plan.map(
            lambda shift, pad: counter(0).cast(pad.dtype) - pad + shift.cast(pad.dtype),
            places.select(5, 1 - at),
            shifts.select(3, at),
            padding[at],
            counters=[weights],
        )
    return places


@planned()
def _sample(plan: Planner, planes: Tensor, places: Tensor) -> Tensor:
    samples = plan.empty((*planes.shape[:2], *places.shape[1:3]), planes.dtype)
    problem = GridSampleProblem(operand(planes), operand(places), operand(samples), in_pixels=True)
    plan.run(problem, [places, planes], [samples])
    return samples


@planned()
def _sample_backward(plan: Planner, gradient: Tensor, planes: Tensor, places: Tensor, deterministic: bool) -> Any:
    return sampling_gradients(plan, gradient, planes, places, True, deterministic, in_pixels=True)


def deform_conv2d(image: Tensor, weight: Tensor, offset: Tensor, mask: Tensor, bias: Tensor, *options: Any) -> Tensor:
    convolution = _Convolution(image, weight, offset, mask, options)
    result = image.new_empty(len(image), len(weight), *convolution.sizes)
    for some, planes, places, factors in convolution.parts():
        sums = convolution.weight @ convolution.columns(_sample(planes, places), factors)
        result[some] = sums.view_as(result[some]) + bias.view(-1, 1, 1)
    return result


def deform_conv2d_backward(
    gradient: Tensor, image: Tensor, weight: Tensor, offset: Tensor, mask: Tensor, bias: Tensor, *options: Any
) -> tuple[Tensor, ...]:
    convolution = _Convolution(image, weight, offset, mask, options)
    of_image, of_offset, of_mask = (
        image.new_empty(image.shape),
        offset.new_empty(offset.shape),
        mask.new_zeros(mask.shape),
    )
    of_weight = torch.zeros_like(convolution.weight)
    for some, planes, places, factors in convolution.parts():
        samples = _sample(planes, places)
        slopes = gradient[some].to(convolution.real).reshape(-1, *convolution.weight.shape[:2], samples.size(3))
        of_weight += (slopes @ convolution.columns(samples, factors).mT).sum(0)
        of_samples = (convolution.weight.mT @ slopes).reshape_as(samples)
        if factors is not None:
            of_mask[some] = (of_samples * samples).sum(1).view_as(mask[some])
            of_samples *= factors
        of_planes, of_places = _sample_backward(
            of_samples, planes, places, torch.are_deterministic_algorithms_enabled()
        )
        of_image[some], of_offset[some] = of_planes.view_as(image[some]), of_places.flip(3).mT.reshape_as(offset[some])
    return (
        of_image,
        of_weight.view(weight.shape).to(weight.dtype),
        of_offset,
        of_mask,
        gradient.sum((0, 2, 3)).to(bias.dtype),
    )


_PARAMETERS = (
    "input, weight, offset, mask, bias, stride_h, stride_w, pad_h, pad_w, dilation_h, dilation_w, groups, "
    "offset_groups, use_mask"
)
KERNELS: dict[str, Any] = {
    f"deform_conv2d({_PARAMETERS})": deform_conv2d,
    f"_deform_conv2d_backward(grad, {_PARAMETERS})": deform_conv2d_backward,
}

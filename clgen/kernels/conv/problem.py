"""The convolution problem."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from clgen.errors import ProblemError
from clgen.ir.device_info import DeviceInfo
from clgen.ir.expressions import Expression
from clgen.ir.layout import Array, Operand
from clgen.ir.plan import Plan
from clgen.kernels.contract import Problem, ShapeClass
from clgen.kernels.conv.geometry import Geometry
from clgen.kernels.conv.lowering import Lowering
from clgen.kernels.conv.reference import Convolution
from clgen.kernels.product import algorithms, depthwise, estimates
from clgen.kernels.product.contraction import Contraction, epilogue_or_sum, name_operands
from clgen.kernels.product.problem import ProductProblem
from clgen.kernels.space import Settings, Space

# For each direction: the two inputs, in the order of a call's addresses, and the output.
ROLES = {
    "forward": ("weight", "image", "response"),
    "data": ("weight", "response", "image"),
    "weight": ("response", "image", "weight"),
}


@dataclass(frozen=True)
class ConvProblem(ProductProblem):
    """One of image[samples, channels, ...], weight[filters, channels / groups, ...] and response[samples, filters, ...]
    from the other two: the response ("forward"), or the gradient of the image ("data") or of the "weight".

    A transposed convolution is the same three with image and response exchanged; its output padding only makes
    the image larger.
    """

    direction: str
    image: Operand
    weight: Operand
    response: Operand
    geometry: Geometry
    extras: tuple[Operand, ...] = ()
    epilogue: Expression | None = None
    precision: str = "full"

    family = "conv"

    def __post_init__(self) -> None:
        if self.direction not in ROLES:
            raise ProblemError(f"unknown direction {self.direction!r}; choose from {', '.join(ROLES)}")
        image, weight, response, groups = self.image.shape, self.weight.shape, self.response.shape, self.geometry.groups
        if (
            {len(image), len(weight), len(response)} != {2 + len(self.geometry.stride)}
            or image[:2] != (response[0], weight[1] * groups)
            or weight[0] != response[1]
            or weight[0] % groups
        ):
            raise ProblemError(f"image {image}, weight {weight} and response {response} do not fit {self.geometry}")
        self.check_factors()
        for extra in self.extras:
            extra.broadcast_to(self.outputs[0].shape)

    @property
    def inputs(self) -> tuple[Operand, ...]:
        return *(getattr(self, role) for role in ROLES[self.direction][:2]), *self.extras

    @property
    def outputs(self) -> tuple[Operand, ...]:
        return (getattr(self, ROLES[self.direction][2]),)

    @property
    def flops(self) -> int:
        return 2 * self.response.size * math.prod(self.weight.shape[1:])

    @property
    def depth(self) -> int:
        return self.flops // max(2 * self.outputs[0].size, 1)

    def describe(self) -> str:
        def crossed(sizes: Sequence[int]) -> str:
            return "×".join(map(str, sizes))

        geometry = self.geometry
        details = {"stride": max(geometry.stride), "dilation": max(geometry.dilation), "groups": geometry.groups}
        words = [self.direction, crossed(self.image.shape), "by", crossed(self.weight.shape)]
        words += [f"{name} {value}" for name, value in details.items() if value > 1]
        return " ".join(words + ["channels-last"] * self._is_channels_last())

    def shape_class(self) -> ShapeClass:
        product = self._deepest_product()
        if self._is_depthwise():
            form = "channels-last" if self._is_channels_last() else "planar"
            return ShapeClass(f"depthwise {self.direction} {form}", product.sizes)
        return ShapeClass(algorithms.variant(product), product.for_tiles().sizes)

    def borrowed(self, settings: Settings, device: DeviceInfo) -> Settings | None:
        return estimates.borrowed(self._deepest_product(), settings, device) if self.allows(settings, device) else None

    def gain_kept(self, settings: Settings, sizes: Sequence[int], device: DeviceInfo) -> float:
        return 0.0 if self._is_depthwise() else estimates.gain_kept(self._deepest_product(), settings, sizes, device)

    def slowdown(self, settings: Settings, best: Settings, device: DeviceInfo) -> float:
        return estimates.slowdown(self._deepest_product(), settings, best, device)

    def space(self, device: DeviceInfo) -> Space:
        implicit_gemm = algorithms.grids(self._deepest_product(), device)
        if self._is_depthwise():
            return Space(depthwise.grid(device, self.direction == "weight"), *implicit_gemm)
        return Space(*implicit_gemm)

    def default(self, device: DeviceInfo) -> Settings:
        if self._is_depthwise():
            return depthwise.default(device, self.direction == "weight")
        return algorithms.default(self._deepest_product(), device)

    def plan(self, settings: Settings, device: DeviceInfo) -> Plan:
        planner = algorithms.plan
        if settings["algorithm"] == "depthwise":
            planner = depthwise.plan_for_weights if self.direction == "weight" else depthwise.plan
        plans = [planner(product, settings, device) for product in self._products()]
        # The phases run one after another, so they can share one scratch buffer.
        scratch = max(plan.scratch_bytes for plan in plans)
        return Plan(tuple(launch for plan in plans for launch in plan.launches), scratch)

    def sum_products(self, left: Array, right: Array) -> Array:
        convolution = Convolution(self.geometry, self.image.shape, self.weight.shape, self.response.shape)
        sums: Array = getattr(convolution, self.direction)(left, right)
        return sums

    def variations(self) -> Sequence[Problem]:
        def resized(samples: int, channels: int, filters: int, side: int, aligned: bool) -> "ConvProblem":
            geometry, taps = self.geometry, self.weight.shape[2:]
            groups = min(geometry.groups, 3)
            if self._is_depthwise():
                groups, channels, filters = channels, 1, self.weight.shape[0] // geometry.groups
            sides = [2] * (len(taps) - 2) + [side // 2 + 1, side][-len(taps) :]
            sizes = [max(size, 1) for size in geometry.image_sizes(sides, taps)]
            shapes = {
                "image": (samples, groups * channels, *sizes),
                "weight": (groups * filters, channels, *taps),
                "response": (samples, groups * filters, *geometry.response_sizes(sizes, taps)),
            }
            image, weight, response = (getattr(self, role).resized(shape, aligned) for role, shape in shapes.items())
            output_shape = shapes[ROLES[self.direction][2]]
            extras = tuple(x.broadcast_to(self.outputs[0].shape).resized(output_shape, aligned) for x in self.extras)
            geometry = replace(geometry, groups=groups)
            return replace(self, image=image, weight=weight, response=response, geometry=geometry, extras=extras)

        deep_enough = 20 if math.prod(self.weight.shape[2:]) > 8 else 132
        channels = min(self.weight.shape[1], deep_enough) if self.geometry.groups == 1 else 20
        return [resized(3, channels, 140, 12, True), resized(2, min(channels, 7), 5, 9, False)]

    def _products(self) -> Iterator[Contraction]:
        operands = name_operands(self.inputs[0], self.inputs[1], self.extras, self.outputs[0])
        lowering = Lowering(operands, self.geometry, epilogue_or_sum(self.epilogue, self.main_dtype))
        products: Iterator[Contraction] = getattr(lowering, self.direction)()
        return (replace(product, precision=self.precision) for product in products)

    def _deepest_product(self) -> Contraction:
        return max(self._products(), key=lambda product: product.sizes[3])

    def _is_depthwise(self) -> bool:
        filters, channels, *taps = self.weight.shape
        terms = math.prod(taps) * (filters // self.geometry.groups if self.direction == "data" else 1)
        return channels == 1 and self.geometry.groups > 1 and terms <= depthwise.MOST_TAPS

    def _is_channels_last(self) -> bool:
        return self.image.strides[1] < max(self.image.strides[2:])

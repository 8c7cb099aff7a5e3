"""Single operators, uncompiled."""

from collections.abc import Callable
from functools import partial

import torch
from gemm_shapes import SHAPES
from torch import Tensor, bfloat16, float16, float32, int64
from torch.nn import functional

from cases.contract import Case, Run, Setup

# A shape stands for normal numbers of the case's type. Anything else comes from a function, on the host.
Input = tuple[int, ...] | Callable[[], Tensor]


def _case(
    function: Callable[..., Tensor],
    *inputs: Input,
    dtype: torch.dtype | None = float32,
    backward: bool = False,
    repeats: int = 5,
) -> Case:
    """With `backward`, a call also takes the gradients of all floating inputs, and those are what is compared."""

    def prepare(setup: Setup) -> Run:
        def placed(source: Input) -> Tensor:
            numbers = dtype or (bfloat16 if setup.mode == "bfloat16" else float32)
            return (source() if callable(source) else torch.randn(source).to(numbers)).to(setup.device)

        tensors = [placed(source) for source in inputs]
        forward = partial(function, *tensors)
        if not backward:
            return Run(forward, forward, repeats)
        output_gradient = placed(forward().shape)
        leaves = [tensor.requires_grad_() for tensor in tensors if tensor.is_floating_point()]

        def gradients() -> tuple[Tensor, ...]:
            return torch.autograd.grad(forward(), leaves, output_gradient)

        return Run(gradients, gradients, repeats)

    return Case(prepare, dtype, compiles=False)


_in_any_mode = partial(_case, dtype=None, repeats=20)
_with_backward = partial(_case, backward=True)


def _integers(limit: int, *shape: int) -> Input:
    return partial(torch.randint, limit, shape)


def _positive_definite(*shape: int) -> Input:
    def make() -> Tensor:
        factor, side = torch.randn(shape), shape[-1]
        return torch.eye(side) + factor @ factor.mT / side

    return make


def _product(rows: int, columns: int, depth: int, forms: str) -> Case:
    def multiply(*factors: Tensor) -> Tensor:
        left, right = (factor.t() if form == "T" else factor for factor, form in zip(factors, forms, strict=True))
        return left @ right

    shapes = zip([(rows, depth), (depth, columns)], forms, strict=True)
    return _in_any_mode(multiply, *(shape[::-1] if form == "T" else shape for shape, form in shapes), repeats=10)


def _batch_norm(x: Tensor) -> Tensor:
    return functional.batch_norm(x, None, None, training=True)


def _index_add(*shape: int) -> Callable[[Tensor, Tensor], Tensor]:
    return lambda source, index: source.new_zeros(shape).index_add_(0, index, source)


def _thousand_times(function: Callable[[Tensor], Tensor]) -> Case:
    """All results stay alive until the last, so that none takes over the memory of the one before."""
    return _case(lambda x: [function(x) for _ in range(1000)].pop(), (12,))


def _upload(setup: Setup, pinned: bool) -> Run:
    source = torch.randn(_LARGE)
    if pinned and setup.device != "cpu":
        source = source.pin_memory()
    call = partial(source.to, setup.device, non_blocking=pinned, copy=True)
    return Run(call, call, 5)


_LARGE = (2**26,)
_attention = functional.scaled_dot_product_attention
_padded_conv2d = partial(functional.conv2d, padding=1)
_small_bytes = partial(torch.randint, -9, 9, (4096, 4096), dtype=torch.int8)

OPERATORS: dict[str, Case] = {
    # These take their type from the mode. All others have their own.
    **{"gemm_{}x{}x{}_{}".format(*shape): _product(*shape) for shape in SHAPES},
    "add": _in_any_mode(torch.add, _LARGE, _LARGE),
    "add_strided": _in_any_mode(lambda x, y: x[:, ::2] + y[:, :8192], (4096, 16384), (4096, 8200)),
    "add_transposed": _in_any_mode(lambda x, y: x + y.t(), (8192, 8192), (8192, 8192)),
    "add_channels_last": _in_any_mode(lambda x, y: x.permute(0, 3, 1, 2) + y, (64, 56, 56, 256), (256, 1, 1)),
    # A sum writes nothing, so it takes four times the elements to outlast the host's call.
    "sum": _in_any_mode(torch.sum, (2**28,)),
    "sum_rows": _in_any_mode(partial(torch.sum, dim=1), (65536, 4096)),
    "sum_columns": _in_any_mode(partial(torch.sum, dim=0), (65536, 4096)),
    "sum_channels_last": _in_any_mode(lambda x: x.permute(0, 3, 1, 2).sum((2, 3)), (256, 56, 56, 256)),
    "batch_norm": _in_any_mode(_batch_norm, (64, 256, 56, 56)),
    "batch_norm_channels_last": _in_any_mode(lambda x: _batch_norm(x.permute(0, 3, 1, 2)), (64, 56, 56, 256)),
    "layer_norm": _in_any_mode(partial(functional.layer_norm, normalized_shape=(1024,)), (65536, 1024)),
    "softmax": _in_any_mode(partial(torch.softmax, dim=-1), (65536, 1024)),
    "small_add": _in_any_mode(torch.add, (12,), (12,), repeats=2000),
    # Sizes for a CPU
    "softmax_small": _case(partial(torch.softmax, dim=-1), (2048, 512)),
    "argmax_small": _case(partial(torch.argmax, dim=1), (2048, 512)),
    # The cost of a call
    "small_add_x1000": _thousand_times(lambda x: x + x),
    "view_x1000": _thousand_times(lambda x: x.view(3, 4).t()),
    "item_x100": _case(lambda x: torch.tensor([x.sum().item() for _ in range(100)]), (12,)),
    # Transfers
    "upload_256_mb": Case(partial(_upload, pinned=False), float32, compiles=False),
    "upload_pinned": Case(partial(_upload, pinned=True), float32, compiles=False),
    "download_256_mb": _case(lambda x: x.to("cpu", copy=True), _LARGE),
    # Attention
    "attention_fp32": _case(_attention, *[(8, 12, 1024, 64)] * 3),
    "attention_train_bf16": _with_backward(_attention, *[(8, 12, 1024, 64)] * 3, dtype=bfloat16),
    "attention_causal_bf16": _case(partial(_attention, is_causal=True), *[(4, 32, 4096, 128)] * 3, dtype=bfloat16),
    "attention_head40_f16": _case(_attention, *[(2, 8, 4096, 40)] * 3, dtype=float16),
    "attention_decode_bf16": _case(
        partial(_attention, enable_gqa=True), (8, 32, 1, 128), *[(8, 8, 8192, 128)] * 2, dtype=bfloat16
    ),
    # Products of other shapes and types
    "gemv_bf16": _case(functional.linear, (1, 4096), (65536, 4096), dtype=bfloat16),
    "gemm_16_rows_bf16": _case(functional.linear, (16, 4096), (65536, 4096), dtype=bfloat16),
    "bmm_small": _case(torch.bmm, *[(65536, 16, 16)] * 2),
    "gemm_f64": _case(torch.mm, *[(2048, 2048)] * 2, dtype=torch.float64),
    "gemm_c64": _case(torch.mm, *[(2048, 2048)] * 2, dtype=torch.complex64),
    "gemm_int8": _case(lambda x, y: torch._int_mm(x, y.t()), _small_bytes, _small_bytes, dtype=torch.int8),
    # Convolutions
    "conv3x3": _with_backward(_padded_conv2d, (32, 128, 56, 56), (128, 128, 3, 3)),
    "conv3x3_f16": _with_backward(_padded_conv2d, (8, 320, 64, 64), (320, 320, 3, 3), dtype=float16),
    "conv_grouped": _with_backward(partial(_padded_conv2d, groups=32), (64, 128, 56, 56), (128, 4, 3, 3)),
    "conv_transpose": _with_backward(
        partial(functional.conv_transpose2d, stride=2, padding=1), (32, 256, 32, 32), (256, 128, 4, 4)
    ),
    "conv1d_dilated": _with_backward(partial(functional.conv1d, dilation=8), (16, 128, 16000), (128, 128, 3)),
    "conv3d": _with_backward(partial(functional.conv3d, padding=1), (2, 32, 64, 64, 64), (32, 32, 3, 3, 3)),
    # Other layers
    "group_norm_f16": _case(partial(functional.group_norm, num_groups=32), (4, 256, 256, 256), dtype=float16),
    "rms_norm_bf16": _with_backward(
        lambda x, scale: functional.rms_norm(x, scale.shape, scale), (16384, 4096), (4096,), dtype=bfloat16
    ),
    "cross_entropy": _with_backward(
        partial(functional.cross_entropy, reduction="none"), (2048, 50257), _integers(50257, 2048)
    ),
    "embedding_train": _with_backward(functional.embedding, _integers(5000, 65536), (50257, 768)),
    "max_pool": _with_backward(partial(functional.max_pool2d, kernel_size=3, stride=2, padding=1), (64, 64, 112, 112)),
    "upsample_bilinear": _with_backward(
        partial(functional.interpolate, scale_factor=2, mode="bilinear"), (16, 128, 64, 64)
    ),
    "grid_sample": _with_backward(
        partial(functional.grid_sample, align_corners=False), (16, 64, 128, 128), (16, 128, 128, 2)
    ),
    # Indexing and copying
    "index_add": _case(_index_add(100_000, 64), (2_000_000, 64), _integers(100_000, 2_000_000)),
    "index_add_crowded": _case(_index_add(4), (2**15,), _integers(4, 2**15)),
    "gather_rows": _case(lambda table, rows: table[rows], (100_000, 64), _integers(100_000, 2_000_000)),
    "mask_select": _case(lambda x: x[x > 0], (2**25,)),
    "cat": _case(lambda *parts: torch.cat(parts, dim=1), *[(64, 32, 56, 56)] * 12),
    "transpose_copy": _case(lambda x: x.permute(0, 2, 3, 1).contiguous(), (64, 256, 56, 56), dtype=bfloat16),
    # Ordering, counting and scans
    "sort": _case(lambda x: torch.sort(x).values, (2**24,)),
    "sort_vocabulary": _case(lambda x: torch.sort(x).values, (8, 128256)),
    "topk_vocabulary": _case(lambda x: torch.topk(x, 50).values, (64, 128256)),
    "argmax_rows": _case(partial(torch.argmax, dim=1), (512, 128256)),
    "median": _case(lambda x: torch.median(x, dim=1).values, (4096, 4096)),
    "unique": _case(torch.unique, _integers(10**6, 2**23), dtype=int64),
    "bincount": _case(torch.bincount, _integers(256, 2**24), dtype=int64),
    "cumsum": _case(partial(torch.cumsum, dim=0), _integers(9, 2**25), dtype=int64),
    "cumsum_rows": _case(partial(torch.cumsum, dim=1), (8192, 8192)),
    # Fourier transforms and linear algebra
    "fft_rows": _case(torch.fft.rfft, (65536, 1024)),
    "fft_2d": _case(torch.fft.fft2, (16, 1024, 1024)),
    "cholesky": _case(torch.linalg.cholesky, _positive_definite(2048, 2048)),
    "solve": _case(torch.linalg.solve, _positive_definite(2048, 2048), (2048, 64)),
    "inverse_batched": _case(torch.linalg.inv, _positive_definite(8192, 16, 16)),
    "qr": _case(lambda x: torch.linalg.qr(x).R.abs(), (2048, 512)),  # the signs of the rows are a device's choice
    "cdist": _case(lambda x: torch.cdist(x, x, p=1), (4096, 128)),
}

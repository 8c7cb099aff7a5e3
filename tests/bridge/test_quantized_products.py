"""torch's products with weights in 8 and 4 bits. The CPU has its own packing, under other names."""

import itertools

import pytest
import torch

from tests.bridge.compare import randn
from tests.libraries.layers import SIZE, assert_matches, check_one_row

aten = torch.ops.aten
sweep = pytest.mark.sweep


def integers(*shape, below, above=0):
    return torch.randint(above, below, shape, generator=torch.Generator().manual_seed(0), dtype=torch.int32)


def int8_layers(outputs, depth, dtype):
    weight, scales = integers(outputs, depth, above=-128, below=128).to(torch.int8), randn(outputs, dtype=dtype)
    moved = weight.to("ocl"), scales.to("ocl")
    return lambda x: aten._weight_int8pack_mm(x, *moved), lambda x: aten._weight_int8pack_mm(x, weight, scales)


def packed(codes, tiles):
    return aten._convert_weight_to_int4pack((codes[:, ::2] << 4 | codes[:, 1::2]).to("ocl", torch.uint8), tiles)


def on_the_cpu(x, codes, group, scales):
    return aten._weight_int4pack_mm_for_cpu(x, aten._convert_weight_to_int4pack_for_cpu(codes, 2), group, scales)


def int4_layers(outputs, depth, dtype, group=128, tiles=8):
    codes, scales = integers(outputs, depth, below=16), randn(depth // group, outputs, 2, dtype=dtype)
    moved = packed(codes, tiles), group, scales.to("ocl")
    return lambda x: aten._weight_int4pack_mm(x, *moved), lambda x: on_the_cpu(x, codes, group, scales)


@pytest.mark.parametrize("layers", [int8_layers, int4_layers])
def test_one_row_matches_the_cpu_in_little_memory(layers):
    check_one_row(*layers(SIZE, SIZE, torch.bfloat16))


@sweep
@pytest.mark.parametrize("layers", [int8_layers, int4_layers])
@pytest.mark.parametrize("rows, dtype", [(0, torch.float32), (3, torch.float16), (70, torch.float32)])
def test_more_rows(layers, rows, dtype):
    (ours, theirs), x = layers(48, 256, dtype), randn(rows, 256, dtype=dtype)
    if rows:
        assert_matches(ours(x.to("ocl")), theirs(x))
    else:
        assert ours(x.to("ocl")).shape == (0, 48)


@pytest.mark.parametrize("group, tiles", [(32, 8), pytest.param(64, 4, marks=sweep), (256, 2)])
def test_groups_may_be_shorter_or_longer_than_tiles(group, tiles):
    (ours, theirs), x = int4_layers(16, 512, torch.float32, group, tiles), randn(1, 512)
    assert_matches(ours(x.to("ocl")), theirs(x))


def test_a_packed_weight_has_torchs_shape_and_can_be_sliced_between_tiles():
    codes, scales, x = integers(32, 384, below=16), randn(2, 16, 2), randn(1, 256)
    whole = packed(codes, 8)
    like = aten._convert_weight_to_int4pack(torch.empty(32, 192, dtype=torch.uint8, device="meta"), 8)
    assert (whole.shape, whole.dtype) == (like.shape, like.dtype)
    result = aten._weight_int4pack_mm(x.to("ocl"), whole[1:3, 1:], 128, scales.to("ocl"))
    assert_matches(result, on_the_cpu(x, codes[8:24, 128:].contiguous(), 128, scales))


def test_integer_zero_points():
    codes, zeros, scales, x = (
        integers(5, 64, below=16),
        integers(2, 5, below=16).to(torch.int8),
        randn(2, 5),
        randn(1, 64),
    )
    words = (codes[:, 1::2] << 4 | codes[:, ::2]).to(torch.uint8).view(torch.int32)
    weight = (codes.view(5, 2, 32) - zeros.T[..., None]) * scales.T[..., None]
    result = aten._weight_int4pack_mm_with_scales_and_zeros(
        x.to("ocl"), words.to("ocl"), 32, scales.to("ocl"), zeros.to("ocl")
    )
    assert_matches(result, x @ weight.view(5, 64).T)


def empty(*shape, dtype=torch.float32):
    return torch.empty(shape, dtype=dtype, device="ocl")


def test_bad_arguments_are_named():
    x, bytes_, words = empty(1, 64), empty(8, 64, dtype=torch.int8), empty(1, 2, 32, 1, dtype=torch.int32)
    pairs, scales = empty(8, 32, dtype=torch.uint8), empty(2, 8, 2)
    for operator, arguments, message in [
        (aten._weight_int8pack_mm, (bytes_, bytes_, empty(8)), "A to be either 32-bit or 16-bit"),
        (aten._weight_int8pack_mm, (x[0], bytes_, empty(8)), "A to be 2D"),
        (aten._weight_int8pack_mm, (x, pairs, empty(8)), "B to be int8"),
        (aten._weight_int8pack_mm, (x[:, :32], bytes_, empty(8)), r"B.size\(1\) == 32"),
        (aten._weight_int8pack_mm, (x, bytes_, empty(7)), "scales to be 1d tensor with size 8"),
        (aten._convert_weight_to_int4pack, (bytes_, 2), "kByte"),
        (aten._convert_weight_to_int4pack, (pairs, 3), "innerKTiles to be 2, 4, or 8"),
        (aten._convert_weight_to_int4pack, (pairs[:7], 2), "N to be dividable by 8"),
        (aten._convert_weight_to_int4pack, (pairs, 8), "K to be dividable by 128"),
        (aten._weight_int4pack_mm, (x, words[0], 32, scales), "4D"),
        (aten._weight_int4pack_mm, (x[:, :32], words, 32, scales), r"A.size\(1\) == 64"),
        (aten._weight_int4pack_mm, (x, words, 16, scales), "qGroupSize to be 32, 64, 128 or 256"),
        (aten._weight_int4pack_mm, (x, words, 128, scales), "K to be a multiple of qGroupSize"),
        (aten._weight_int4pack_mm, (x, words, 64, scales), r"sizes \[1, 8, 2\]"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            operator(*arguments)


def test_weights_are_packed_as_on_cuda_so_that_published_ones_load():
    codes, expected = integers(16, 256, below=16), torch.zeros(2, 2, 32, 4, dtype=torch.int64)
    for tile, across, lane, word in itertools.product(*map(range, expected.shape)):
        first = 128 * across + 32 * word + 2 * (lane % 4)
        for place, step in enumerate([0, 8, 16, 24, 1, 9, 17, 25]):
            expected[tile, across, lane, word] += int(codes[8 * tile + lane // 4, first + step]) << 4 * place
    assert torch.equal(packed(codes, 8).cpu(), expected.to(torch.int32))

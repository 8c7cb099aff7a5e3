"""`grouped_mm` against the CPU's."""

import pytest
import torch

from tests.bridge.compare import DEVICE, compare, compare_errors, randn
from torch_bridge.device import state

grouped_mm = torch._grouped_mm
sweep = pytest.mark.sweep


def ends(*offsets):
    return torch.tensor(offsets, dtype=torch.int32)


OFFSETS = ends(8, 8, 40, 48)
FORMS = {
    "rows": lambda dtype: (randn(48, 16, dtype=dtype), randn(4, 24, 16, dtype=dtype).mT, OFFSETS),
    "few rows": lambda dtype: (randn(3, 16, dtype=dtype), randn(4, 24, 16, dtype=dtype).mT, ends(0, 1, 1, 3)),
    "columns": lambda dtype: (randn(4, 8, 16, dtype=dtype), randn(16, 48, dtype=dtype), OFFSETS),
    "depth": lambda dtype: (randn(48, 16, dtype=dtype).t(), randn(48, 24, dtype=dtype), OFFSETS),
    "batch": lambda dtype: (randn(4, 8, 16, dtype=dtype), randn(4, 16, 24, dtype=dtype)),
}


@sweep
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("form", FORMS)
def test_values_and_gradients(form, dtype):
    compare(grouped_mm, *FORMS[form](dtype), gradients=True)


@sweep
def test_cut_columns_and_offsets_with_gaps():
    left, right, _ = FORMS["columns"](torch.float32)
    compare(grouped_mm, left, right, ends(5, 0, 5, 0, 33, 0, 48)[::2])


def test_rows_that_no_group_owns_are_zero():
    x, weights, _ = (each.to(DEVICE) for each in FORMS["rows"](torch.float32))
    result = grouped_mm(x, weights, ends(1, 1, 2, 5).to(DEVICE))
    assert result[:5].all() and not result[5:].any()
    assert grouped_mm(x, weights[:0], ends().to(DEVICE)).tolist() == [[0.0] * 24] * 48


@pytest.mark.parametrize("experts", [4, 64])
def test_one_launch_serves_any_number_of_experts(experts):
    arguments = randn(4, 16), randn(experts, 24, 16).mT, (torch.arange(1, experts + 1) * 4 // experts).int()
    moved = [each.to(DEVICE) for each in arguments]
    with state.device().trace() as launches:
        result = grouped_mm(*moved)
    assert len(launches) == 1
    torch.testing.assert_close(result.cpu(), grouped_mm(*arguments))


def test_decreasing_offsets_are_reported():
    x, weights, offsets = (each.to(DEVICE) for each in FORMS["rows"](torch.float32))
    with pytest.raises(IndexError, match="must not decrease"):
        grouped_mm(x, weights, offsets.flip(0)).cpu()


def test_errors():
    x, weights, offsets = FORMS["rows"](torch.float32)
    compare_errors(grouped_mm, x.int(), weights, offsets, match="Expected mat_a to be Float32")
    compare_errors(grouped_mm, x, weights.bfloat16(), offsets, match="same dtype")
    compare_errors(grouped_mm, x[0], weights, offsets)
    compare_errors(grouped_mm, x, weights.mT, offsets)
    compare_errors(grouped_mm, x, weights)
    compare_errors(grouped_mm, x, weights, offsets.long())
    compare_errors(grouped_mm, x, weights, offsets[None])
    compare_errors(grouped_mm, x, weights, offsets[:3])
    compare_errors(grouped_mm, x, weights, offsets, bias=randn(24))
    compare_errors(grouped_mm, x, weights, offsets, out_dtype=torch.float16)
    compare_errors(grouped_mm, x.view(3, 16, 16), weights)

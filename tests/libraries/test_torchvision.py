"""torchvision's detection operators, against its own on the CPU."""

import copy

import pytest
import torch

from tests.bridge.compare import compare, randn

torchvision = pytest.importorskip("torchvision")
ops = torchvision.ops
pytestmark = pytest.mark.sweep

LOW = [torch.float16, torch.bfloat16]


def boxes(count, reach=40):
    corners = randn(count, 2).abs() * reach / 2 - 3
    return torch.cat([corners, corners + randn(count, 2, seed=1).abs() * 12], 1)


def regions(count=9):
    return torch.cat([(torch.arange(count) % 2).unsqueeze(1), boxes(count)], 1)


def deformable(groups=2, offset_groups=3):
    """Input, offset, weight, bias and mask, for a stride of (2, 1), a padding of (1, 0) and a dilation of (1, 2)."""
    taps = offset_groups * 6
    return randn(2, 6, 7, 8), 2 * randn(2, 2 * taps, 4, 6), randn(4, 6 // groups, 3, 2), randn(4), randn(2, taps, 4, 6)


def deform(*tensors):
    return ops.deform_conv2d(*tensors[:4], (2, 1), (1, 0), (1, 2), *tensors[4:])


POOLINGS = {
    "align": lambda x, rois: ops.roi_align(x, rois, (3, 2), 0.5),
    "align_sampled": lambda x, rois: ops.roi_align(x, rois, 4, 0.25, sampling_ratio=2, aligned=True),
    "pool": lambda x, rois: ops.roi_pool(x, rois, (3, 2), 0.5),
}


@pytest.mark.parametrize("count", [0, 1, 70, 5000])
@pytest.mark.parametrize("threshold", [0.0, 0.45])
def test_nms(count, threshold):
    compare(ops.nms, boxes(count, 200), randn(count).round(decimals=1), threshold)
    compare(ops.batched_nms, boxes(count, 200), randn(count), torch.arange(count) % 3, threshold)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("name", POOLINGS)
def test_pooling(name, dtype):
    for image, count in ((randn(2, 3, 11, 14), 9), (randn(2, 11, 14, 3).permute(0, 3, 1, 2), 1)):
        tensors = image.to(dtype), regions(count).to(dtype)
        compare(POOLINGS[name], *tensors, gradients=True, strides=False, rtol=1e-4, atol=1e-5)
    compare(POOLINGS[name], randn(2, 3, 4, 4), regions(0))


@pytest.mark.parametrize("has_mask", [False, True])
def test_deform_conv2d(has_mask):
    compare(deform, *deformable()[: 4 + has_mask], gradients=True, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("low", LOW, ids=str)
@pytest.mark.parametrize("name", [*POOLINGS, "deform"])
def test_16_bits_and_autocast(name, low):
    function, tensors = (deform, deformable()) if name == "deform" else (POOLINGS[name], (randn(2, 3, 9, 9), regions()))
    tensors = [each.to(low) for each in tensors]

    def run(first, *others):
        result = function(first.requires_grad_(), *others)
        return result.detach().cpu(), torch.autograd.grad(result.sum(), first)[0].cpu()

    expected = [each.to(low) for each in run(*(each.float() for each in tensors))]
    tolerances = {"rtol": 2 * torch.finfo(low).eps, "atol": 1e-4}
    torch.testing.assert_close(run(*(each.to("ocl") for each in tensors)), expected, **tolerances)
    with torch.autocast("ocl", low):
        actual = run(tensors[0].to("ocl"), *(each.to("ocl", torch.float32) for each in tensors[1:]))
    torch.testing.assert_close(actual, expected, **tolerances)


@pytest.mark.parametrize("low", LOW, ids=str)
def test_nms_in_16_bits(low):
    given = boxes(200).to(low), randn(200).to(low)
    expected = ops.nms(*(each.float() for each in given), 0.3).tolist()
    assert ops.nms(*(each.to("ocl") for each in given), 0.3).tolist() == expected
    with torch.autocast("ocl", low):
        assert ops.nms(given[0].to("ocl"), given[1].float().to("ocl"), 0.3).tolist() == expected


def test_a_box_of_a_missing_image_is_named():
    with pytest.raises(IndexError, match="not among the 1 of the batch"):
        ops.roi_align(randn(1, 3, 9, 9).to("ocl"), regions().to("ocl"), 2).cpu()


@torch.no_grad()
def test_a_faster_r_cnn_finds_the_cpus_boxes():
    detection = torchvision.models.detection
    torch.manual_seed(0)
    backbone = torch.nn.Conv2d(3, 8, 8, 8)
    backbone.out_channels = 8
    anchors = detection.rpn.AnchorGenerator(((16, 32),), ((1.0,),))
    pooling = ops.MultiScaleRoIAlign(["0"], 3, 2)
    options = {"min_size": 64, "max_size": 64, "box_detections_per_img": 5}
    model = detection.FasterRCNN(backbone, 3, rpn_anchor_generator=anchors, box_roi_pool=pooling, **options).eval()
    image = torch.rand(3, 64, 64)
    actual = copy.deepcopy(model).to("ocl")([image.to("ocl")])
    assert len(actual[0]["boxes"]) == 5
    torch.testing.assert_close(actual, model([image]), check_device=False, rtol=1e-3, atol=1e-3)

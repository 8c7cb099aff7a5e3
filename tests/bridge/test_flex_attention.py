"""`flex_attention`, against the definition of attention on the CPU."""

import pytest
import torch
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

from tests.bridge.compare import randn
from torch_bridge.device import state

pytestmark = pytest.mark.filterwarnings("ignore:flex_attention called without")

LENGTH, HEADS = 37, 4


def alibi(device):
    slopes = randn(HEADS).to(device)
    return lambda score, b, h, q, k: score + slopes[h] * (k - q) / 8, lambda b, h, q, k: q >= k


def capped_window(device):
    return lambda score, b, h, q, k: 2 * torch.tanh(score / 2), lambda b, h, q, k: (q - k).abs() <= 5


def documents(device):
    """The last queries see no key."""
    owners = (torch.arange(2 * LENGTH).view(2, -1) // 11).to(device)
    return None, lambda b, h, q, k: (owners[b, q] == owners[b][k]) & (q < LENGTH - 3)


def relative_bias(device):
    table = randn(HEADS, 2 * LENGTH).to(device)
    return lambda score, b, h, q, k: torch.where(q == k, -torch.inf, score + table[h, q - k]), None


def untraceable(device):
    table = randn(HEADS, 3).to(device)
    return lambda score, b, h, q, k: score * table[h].sum(), None


def numbers_on_the_host(device):
    factors = torch.tensor([0.5, 2.0])
    return lambda score, b, h, q, k: score * factors[1], None


def definition(query, key, value, score, mask):
    key, value = (each.repeat_interleave(HEADS // each.size(1), 1) for each in (key, value))
    scores = query @ key.mT / query.size(3) ** 0.5
    places = torch.meshgrid(*map(torch.arange, scores.shape), indexing="ij")
    flat = [each.flatten() for each in places]
    scores = torch.vmap(score)(scores.flatten(), *flat).view_as(scores) if score else scores
    seen = torch.vmap(mask)(*flat).view_as(scores) if mask else torch.tensor(True)
    return scores.where(seen, -1e30).softmax(3).where(seen, 0) @ value


def inputs(device, dtype=torch.float32, shared=HEADS):
    shapes = (2, HEADS, LENGTH, 16), (2, shared, LENGTH, 16), (2, shared, LENGTH, 16)
    made = (randn(*shape, seed=seed).bfloat16() for seed, shape in enumerate(shapes))
    return [each.to(device, dtype).requires_grad_() for each in made]


def with_gradients(output, tensors):
    seed = randn(*output.shape).to(output)
    return [each.float().cpu() for each in (output, *torch.autograd.grad(output, tensors, seed))]


def check(functions, attend, dtype=torch.float32, shared=HEADS, tolerance=1e-4):
    """Returns the names of the kernels that ran."""
    torch.compiler.reset()
    tensors = inputs("cpu", shared=shared)
    expected = with_gradients(definition(*tensors, *functions("cpu")), tensors)
    (score, mask), tensors = functions("ocl"), inputs("ocl", dtype, shared)
    blocks = mask and create_block_mask(mask, 2, None, LENGTH, LENGTH, device="ocl")
    with state.device().trace() as traced:
        actual = with_gradients(attend(*tensors, score, blocks, enable_gqa=shared < HEADS), tensors)
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance)
    return [launch.kernel_name for launch in traced]


def is_fused(kernels):
    return any("attention" in name for name in kernels) and not any("gemm" in name for name in kernels)


def test_compiled_functions_are_expressions_inside_the_attention_kernels():
    assert is_fused(check(alibi, torch.compile(flex_attention, fullgraph=True), shared=2))


@pytest.mark.sweep
def test_a_function_may_read_a_number_from_a_tensor_on_the_host():
    check(numbers_on_the_host, flex_attention)


@pytest.mark.sweep
@pytest.mark.parametrize("compiles", [False, True], ids=["eager", "compiled"])
@pytest.mark.parametrize("functions", [alibi, capped_window, documents, relative_bias, untraceable])
def test_functions(functions, compiles):
    kernels = check(functions, torch.compile(flex_attention, fullgraph=True) if compiles else flex_attention)
    assert is_fused(kernels) == (functions is not untraceable)


@pytest.mark.sweep
def test_16_bits():
    assert is_fused(check(capped_window, flex_attention, torch.bfloat16, tolerance=4e-2))
    with torch.autocast("ocl", torch.float16):
        assert flex_attention(*inputs("ocl")).dtype is torch.float16


@pytest.mark.sweep
@pytest.mark.parametrize("compiles", [False, True], ids=["eager", "compiled"])
def test_a_learnt_bias_and_the_logsumexp_have_gradients(compiles):
    def run(device):
        tensors, bias = inputs(device), randn(LENGTH, LENGTH).to(device).requires_grad_()
        if device == "cpu":
            scores = tensors[0] @ tensors[1].mT / 4 + bias
            output, logsumexp = scores.softmax(3) @ tensors[2], scores.logsumexp(3)
        else:
            attend = torch.compile(flex_attention) if compiles else flex_attention
            output, logsumexp = attend(*tensors, lambda score, b, h, q, k: score + bias[q, k], return_lse=True)
        return with_gradients(output * logsumexp.unsqueeze(3), [*tensors, bias])

    torch.compiler.reset()
    torch.testing.assert_close(run("ocl"), run("cpu"), rtol=1e-4, atol=1e-4)

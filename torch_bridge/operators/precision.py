"""How precisely float32 is multiplied, according to torch's own switches."""

from torch_bridge.compat.private import float32_precision


def of_products() -> str:
    """As `torch.set_float32_matmul_precision` and `torch.backends.cuda.matmul` leave it."""
    return "tf32" if float32_precision("cuda", "matmul") == "tf32" else "full"


def of_convolutions() -> str:
    """cuDNN's switch is on unless a program turns it off, so alone it does not count as asking for tf32."""
    return "tf32" if float32_precision("cuda", "matmul") == "tf32" == float32_precision("cuda", "conv") else "full"

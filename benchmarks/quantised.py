"""Times one layer in each quantised format on `ocl:0`, beside the same layer in bfloat16.

    python benchmarks/quantised.py
    python benchmarks/quantised.py 'gguf_*' bnb_nf4 --shape 8192 4096 --rows 1 16 512

A format is compiled where its library unpacks in plain torch, and then so is its peer. The two take turns, and a ratio
is the median time of bfloat16 over the format's. Calls are timed by the host's clock, which includes the library's and
torch.compile's Python. Their kernels are timed by the device's, with the queue filled ahead. Memory is the peak of a
call, with its result.
"""

import argparse
import statistics
import sys
from collections.abc import Callable
from functools import partial

import torch
from cases.quantised_layers import FORMATS
from patterns import names_matching
from timing import seconds_per_call
from torch import Tensor

import clgen
import torch_bridge  # noqa: F401

Call = Callable[[], Tensor]

QUEUED_CALLS = 20


def seconds_on_device(call: Call) -> float:
    """Other work keeps the device busy until all the calls are in its queue."""
    start, end = (torch.ocl.Event(enable_timing=True) for _ in range(2))
    ballast = torch.zeros(2**26, device="ocl")
    for passes in (4, 16, 64, 256):
        for _ in range(passes):
            ballast.neg_()
        start.record()
        for _ in range(QUEUED_CALLS):
            call()
        end.record()
        if not start.query():
            return start.elapsed_time(end) / 1e3 / QUEUED_CALLS
    raise ArithmeticError("the host cannot get ahead of the device")


def compared(seconds: Callable[[Call], float], ours: Call, peer: Call, turns: int) -> str:
    """Both medians, their ratio, and the range of the turns' ratios."""
    times = [(seconds(ours), seconds(peer)) for _ in range(turns)]
    own, theirs = (statistics.median(each) for each in zip(*times, strict=True))
    ratios = [second / first for first, second in times]
    return f"{1e3 * own:11.3f}{1e3 * theirs:10.3f}{theirs / own:7.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def peak_bytes(call: Call) -> int:
    torch.ocl.reset_peak_memory_stats()
    before = torch.ocl.memory_allocated()
    call()
    return torch.ocl.max_memory_allocated() - before


@torch.no_grad()
def measure(name: str, dense: torch.nn.Linear, row_counts: list[int], turns: int) -> None:
    quantise, is_compiled, most_error = FORMATS[name]
    layer, seconds = quantise(dense), partial(seconds_per_call, synchronize=torch.ocl.synchronize)
    for rows in row_counts:
        torch.compiler.reset()
        x = torch.randn(rows, dense.in_features).bfloat16().to("ocl")
        ours, peer = (partial(torch.compile(each) if is_compiled else each, x) for each in (layer, dense))
        expected = peer().float()
        error = ((ours().float() - expected).norm() / expected.norm()).item()
        del expected
        if not error < most_error:
            raise ArithmeticError(f"{rows} rows differ from bfloat16's by {error:.2g} of their length")
        by_host = partial(seconds, repeats=max(round(0.05 / seconds(ours)), 1))
        columns = "".join(compared(clock, ours, peer, turns) for clock in (seconds_on_device, by_host))
        mode = "compiled" if is_compiled else "eager"
        print(f"{name:16}{mode:10}{rows:6}{columns}{peak_bytes(ours) / 1024:10.0f}", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("formats", nargs="*", default=["*"], help=f"shell patterns for {', '.join(FORMATS)}")
    parser.add_argument("--shape", nargs=2, type=int, default=[65536, 4096], metavar=("OUTPUTS", "INPUTS"))
    parser.add_argument("--rows", nargs="+", type=int, default=[1, 2048])
    parser.add_argument("--turns", type=int, default=7)
    arguments = parser.parse_args()
    names = names_matching(parser, arguments.formats, FORMATS)
    if min(*arguments.shape, *arguments.rows, arguments.turns) < 1 or any(size % 256 for size in arguments.shape):
        parser.error("counts must be positive, and the shape's sizes multiples of 256")
    clgen.config.fallback = "error"
    torch.manual_seed(0)
    dense = torch.nn.Linear(*arguments.shape[::-1], bias=False, dtype=torch.bfloat16, device="ocl")
    print(f"{torch.ocl.get_device_name()}, a weight of {arguments.shape[0]} × {arguments.shape[1]}")
    headings = "".join(f"{f'{what}, ms':>11}{'bfloat16':>10}  {'ratio':20}" for what in ("kernels", "calls"))
    print(f"{'format':26}{'rows':>6}{headings}{'peak KiB':>10}")
    failed = False
    for name in names:
        try:
            measure(name, dense.requires_grad_(False), arguments.rows, arguments.turns)
        except (ImportError, ArithmeticError) as error:
            print(f"{name:16}failed: {error}")
            failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())

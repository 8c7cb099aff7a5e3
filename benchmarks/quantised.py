"""Times one layer in each quantised format on `ocl:0`, beside the same layer in bfloat16.

    python benchmarks/quantised.py
    python benchmarks/quantised.py 'gguf_*' bnb_nf4 --shape 8192 4096 --rows 1 16 512

A format is compiled where its library unpacks in plain torch, and then so is its peer. The two take turns, and a ratio
is the median time of bfloat16 over the format's. Memory is the peak of a call, with its result.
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


def peak_bytes(call: Callable[[], Tensor]) -> int:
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
        repeats = max(round(0.05 / seconds(ours)), 1)
        times = [(seconds(ours, repeats=repeats), seconds(peer, repeats=repeats)) for _ in range(turns)]
        own, theirs = (statistics.median(each) for each in zip(*times, strict=True))
        print(
            f"{name:16}{'compiled' if is_compiled else 'eager':10}{rows:6}{1e3 * own:11.3f}"
            f"{1e3 * theirs:11.3f}{theirs / own:7.2f}{peak_bytes(ours) / 1024:12.0f}",
            flush=True,
        )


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
    print(f"{'format':26}{'rows':>6}{'ms':>11}{'bfloat16':>11}{'ratio':>7}{'peak KiB':>12}")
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

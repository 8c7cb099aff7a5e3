"""Draws the ratios in the files of `against_peer.py --json`: python benchmarks/chart.py chart.svg results.jsonl ...

Needs matplotlib. Of several results for one case, the last counts.
"""

import json
import sys
from pathlib import Path

from matplotlib import pyplot

COLOURS = {"float32": "#1f6fb2", "tf32": "#5a9e4b", "bfloat16": "#d9822b", "float16": "#8e5ea8"}
OTHER_COLOUR = "#7f7f7f"


def main(target: str, *sources: str) -> None:
    rows = [json.loads(line) for source in sources for line in Path(source).read_text().splitlines()]
    ratios = {(row["mode"], row["case"], row["contender"]): row["ratio"] for row in rows if "ratio" in row}
    modes = [*COLOURS, *(mode for mode, _, _ in ratios)]
    keys = sorted((key for key in ratios if key[2] != "peer"), key=lambda key: modes.index(key[0]))
    labels = [f"{case}, {mode}" + ("" if contender == "eager" else f", {contender}") for mode, case, contender in keys]
    pyplot.rcParams["svg.fonttype"] = "none"
    figure, axes = pyplot.subplots(figsize=(7, 1 + 0.3 * len(keys)), layout="constrained")
    bars = axes.barh(labels, [ratios[key] for key in keys], color=[COLOURS.get(key[0], OTHER_COLOUR) for key in keys])
    axes.bar_label(bars, fmt="%.2f", padding=3)
    axes.axvline(1, color="grey", linestyle="--", zorder=0)
    axes.set_xlabel("The peer's time over ours: longer is faster")
    axes.margins(x=0.08)  # room for the longest bar's label
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(target)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Compares each result of `against_peer.py` with the peer's, and prints and saves it at once."""

import json
from pathlib import Path
from typing import Any

import torch
from cases import MODELS

# The relative distance allowed between two devices' results; a deep network's gradients amplify rounding.
TOLERANCES = {
    "float64": 1e-9,
    "float32": 2e-3,
    "complex64": 2e-3,
    "float16": 3e-2,
    "tf32": 5e-2,
    "bfloat16": 1e-1,
    "int8": 0,
    "int64": 0,
}


class Report:
    def __init__(self, path: Path | None) -> None:
        self.has_failures = False
        self._path = path
        self._peers: dict[tuple[str, str], dict[str, Any]] = {}
        self._waiting: dict[tuple[str, str], list[dict[str, Any]]] = {}
        if path:
            path.write_text("")
        columns = "   peer ms         ms  ratio  distance  memory  first s  kernel ms"
        print(f"{'case':26} {'mode':9} {'with':9} {columns}", flush=True)

    def add(self, result: dict[str, Any]) -> None:
        """A result waits for the peer's, which is late if its process had to start again."""
        key = result["case"], result["mode"]
        self._waiting.setdefault(key, []).append(result)
        if result["contender"] == "peer":
            self._peers[key] = result
        if peer := self._peers.get(key):
            for each in self._waiting.pop(key):
                self._publish(judged(each, peer), peer)

    def _publish(self, row: dict[str, Any], peer: dict[str, Any]) -> None:
        self.has_failures |= "error" in row
        if self._path:
            with self._path.open("a") as file:
                file.write(json.dumps(row) + "\n")
        if row["contender"] != "peer":
            print(line(row, peer), flush=True)


def judged(result: dict[str, Any], peer: dict[str, Any]) -> dict[str, Any]:
    row = {key: value for key, value in result.items() if key != "values"}
    if "error" in result:
        return row
    if "error" in peer:
        return row | {"error": f"on the peer, {peer['error']}"}
    got, wanted = (torch.tensor(each["values"], dtype=torch.float64) for each in (result, peer))
    distance = float(((got - wanted).norm(dim=1) / wanted.norm(dim=1)).max())  # of the worst tensor
    if not distance <= TOLERANCES[result["mode"]]:
        return row | {"error": f"its results differ from the peer's by {distance:.1e}"}
    return row | {"peer_ms": peer["ms"], "ratio": peer["ms"] / result["ms"], "distance": distance}


def line(row: dict[str, Any], peer: dict[str, Any]) -> str:
    start = f"{row['case']:26} {row['mode']:9} {row['contender']:9}"
    if "error" in row:
        return f"{start} fails: {row['error']}"
    text = f"{start} {row['peer_ms']:10.4f} {row['ms']:10.4f} {row['ratio']:6.2f} {row['distance']:9.1e}"
    if row["case"] in MODELS and "peak_bytes" in peer:
        text += f" {row['peak_bytes'] / peer['peak_bytes']:7.2f} {row['first_seconds']:8.1f}"
    if "kernel_ms" in row:
        text += f" {row['kernel_ms']:10.2f}"
    return text

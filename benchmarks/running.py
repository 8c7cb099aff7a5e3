"""Starts the processes of `against_peer.py`, gives them their turns, and outlives their failures."""

import contextlib
import multiprocessing
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import measuring
from cases import CASES, Setup
from planning import CONTENDERS, Job, Match, batches_of


@dataclass(frozen=True)
class Schedule:
    peer: str
    jobs: int
    turns: int
    rounds: int
    patience: float


def results_of(matches: Sequence[Match], schedule: Schedule) -> Iterator[dict[str, Any]]:
    """One for each case of each job, as soon as it is known.

    A case that ends or stalls its process fails. The others of that process get a new one at the end.
    """
    while matches:
        retries = []
        for batch in batches_of(matches, schedule.jobs):
            with contextlib.closing(_timed(batch, schedule)) as children:
                for child in children:
                    names, mode, contender = child.job
                    for name, found in child.results.items():
                        yield {"case": name, "mode": CASES[name].precision(mode), "contender": contender, **found}
                    if others := tuple(name for name in names if name not in child.results):
                        retries.append([Job(others, mode, contender)])
        matches = retries


def _timed(batch: Sequence[Match], schedule: Schedule) -> Iterator["_Child"]:
    jobs = [job for match in batch for job in match]
    ours = sum(not CONTENDERS[job.contender].is_peer for job in jobs)
    children: dict[Job, _Child] = {}
    try:
        for job in jobs:
            children[job] = _Child(job, schedule, is_crowded=ours > 1)
        deadline = time.monotonic() + schedule.patience
        for child in children.values():
            child.wait(deadline)
        for job in jobs * schedule.turns:  # so that a busy moment of the host falls on no contender or case alone
            children[job].take_turn()
        yield from children.values()
    finally:
        for child in children.values():
            child.process.kill()
        for child in children.values():
            child.process.join()


class _Child:
    def __init__(self, job: Job, schedule: Schedule, is_crowded: bool) -> None:
        self.job, self._patience = job, schedule.patience
        self.results: dict[str, dict[str, Any]] = {}
        self._has_failed = False
        context, contender = multiprocessing.get_context("spawn"), CONTENDERS[job.contender]
        self._connection, theirs = context.Pipe()
        setup = Setup(schedule.peer if contender.is_peer else "ocl:0", job.mode, contender.backend)
        arguments = theirs, job.names, setup, contender.variant, schedule.rounds, is_crowded
        self.process = context.Process(target=measuring.serve, args=arguments)
        self.process.start()
        theirs.close()

    def take_turn(self) -> None:
        if not self._has_failed:
            with contextlib.suppress(OSError):  # waiting finds out that it has died
                self._connection.send("time")
            self.wait(time.monotonic() + self._patience)

    def wait(self, deadline: float) -> None:
        suspects, reason = self.job.names, f"did not answer in {self._patience:g} s"
        try:
            while self._connection.poll(max(deadline - time.monotonic(), 0)):
                message = self._connection.recv()
                if isinstance(message, dict):
                    self.results = message
                    return
                suspects = (message,)
        except (EOFError, OSError):
            reason = "died"
        self.process.kill()  # it would disturb the others' timings
        self.process.join()
        self.results, self._has_failed = {name: {"error": f"its process {reason}"} for name in suspects}, True

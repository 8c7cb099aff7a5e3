"""Worker processes that take tasks in turn, and are replaced when they die or hang."""

import multiprocessing
import time
import traceback
from collections import deque
from multiprocessing.connection import wait

from tests.opinfo.outcomes import Outcome, Status

_CONTEXT = multiprocessing.get_context("spawn")  # drivers do not survive a fork
TASKS_PER_WORKER = 2000  # Intel's CPU runtime holds megabytes for each program that it has built


def _serve(connection):
    import torch

    from tests.opinfo import entries, running

    torch.set_num_threads(1)
    torch.ocl.synchronize()  # a missing device ends the run here, once
    connection.send(entries.all_tasks())
    while True:
        task = connection.recv()
        try:
            connection.send(running.run_task(task))
        except Exception:
            connection.send(Outcome(task, Status.ERROR, f"the runner failed: {traceback.format_exc()[-600:]}"))


class _Worker:
    def __init__(self):
        self.connection, theirs = _CONTEXT.Pipe()
        self.process = _CONTEXT.Process(target=_serve, args=(theirs,), daemon=True)
        self.process.start()
        theirs.close()
        self.task, self.since, self.given = None, time.monotonic(), 0

    def give(self, task):
        self.task, self.since, self.given = task, time.monotonic(), self.given + 1
        self.connection.send(task)

    def stop(self):
        self.process.kill()
        self.process.join()
        self.connection.close()


def run_in_workers(select, jobs, seconds, task_seconds):
    """Yields the outcomes of `select(all tasks)` as they come, for at most `seconds`."""
    deadline, queue = time.monotonic() + seconds, None
    workers = [_Worker() for _ in range(jobs)]
    try:
        while workers and time.monotonic() < deadline:
            ready = wait([worker.connection for worker in workers], timeout=0.5)
            for worker in list(workers):
                has_hung = worker.task and time.monotonic() - worker.since > task_seconds
                if worker.connection not in ready and not has_hung:
                    continue
                message = _receive(worker) if worker.connection in ready else None
                if isinstance(message, Outcome):
                    yield message
                elif message is not None and queue is None:
                    queue = deque(select(message))
                if message is not None and queue and worker.given < TASKS_PER_WORKER:
                    worker.give(queue.popleft())
                    continue
                worker.stop()
                workers.remove(worker)
                if message is None:
                    if worker.task is None:
                        raise SystemExit("A worker could not start.")
                    cause = f"no answer in {task_seconds:g} s" if has_hung else f"exit code {worker.process.exitcode}"
                    yield Outcome(worker.task, Status.CRASH, cause)
                workers += [_Worker()] if queue else []
    finally:
        for worker in workers:
            worker.process.kill()
        for worker in workers:
            worker.stop()


def _receive(worker):
    try:
        return worker.connection.recv()
    except (EOFError, OSError):
        worker.process.join(5)
        return None

"""Launches that are enqueued together.

Between two operators, torch pushes the driver's code and ours out of the processor's caches. In a row, each launch
finds them there.
"""

from collections import deque
from typing import TYPE_CHECKING, Any

import pyopencl as cl
from pyopencl import enqueue_nd_range_kernel

from clgen.errors import ProblemError
from clgen.runtime import eventless

if TYPE_CHECKING:
    from clgen.runtime.binding import Step, Values

# The steps of one call share one tuple of addresses.
Batch = deque[tuple["Step", tuple[int, ...], "Values"]]


def enqueue_all(queue: cl.CommandQueue, batch: Batch, events: list[cl.Event], is_timed: bool) -> None:
    """Moves the batch to the queue. The caller keeps other threads out.

    `events` gets that of each timed launch. Others go to the stream's own queue, and only the last is sure to have one.

    A call that fails is dropped, and those after it stay. A signal handler may raise, or come in here again, at any
    point: Python runs none between taking a launch from the batch and enqueueing it, so each is enqueued once.
    """
    enqueue_quietly: Any = eventless.enqueue
    while True:  # with `while batch`, a handler could run between the test and the body
        if not batch:
            return
        step, addresses, values = first = batch[0]
        try:
            step.bind(addresses, values)
            if batch and batch[0] is first:
                del batch[0]
                # After a failure pyopencl tries again, and raises its error.
                if is_timed or not (batch and step.eventless) or enqueue_quietly(*step.eventless):
                    events.append(enqueue_nd_range_kernel(queue, step.kernel, step.global_size, step.local_size))
            else:
                step.generation = -1  # the two bindings are mixed
        except (LookupError, ProblemError, cl.Error) as error:
            while True:  # as above
                if not batch or batch[0][1] is not addresses:
                    break
                del batch[0]
            if isinstance(error, ProblemError):
                raise
            raise step.explain(error, addresses) from error

"""How a kernel reports a bad index: it stores a code in one word, which the host reads when it next waits."""

import struct
import threading

import numpy as np
import pyopencl as cl

from clgen.ir.plan import FaultFlag

_MOST_MESSAGES = 16384  # then new ones name no size, so that the table levels off


class FaultWord:
    def __init__(self, context: cl.Context) -> None:
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        self.buffer = cl.Buffer(context, flags, hostbuf=np.zeros(1, np.uint32))
        self._codes: dict[str, int] = {}
        self._lock = threading.RLock()

    def code(self, flag: FaultFlag) -> bytes:
        with self._lock:
            message = flag.message.replace("{}", ", ".join(map(str, flag.sizes)))
            if len(self._codes) >= _MOST_MESSAGES and message not in self._codes:
                message = flag.message.replace("{}", "N")
            return struct.pack("=I", self._codes.setdefault(message, len(self._codes) + 1))

    def take(self, queue: cl.CommandQueue) -> str | None:
        """Waits for the queue. Gives the message, once, if a kernel has met a bad index."""
        word = np.zeros(1, np.uint32)
        cl.enqueue_copy(queue, word, self.buffer)
        if not word[0]:
            return None
        cl.enqueue_copy(queue, self.buffer, np.zeros_like(word))
        messages = {code: message for message, code in self._codes.copy().items()}
        return messages.get(int(word[0]), "a kernel met an index that is out of range")

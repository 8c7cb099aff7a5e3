"""How a kernel reports a bad index: it stores a code in one word, which the host reads when it next waits."""

import threading

import numpy as np
import pyopencl as cl

from clgen.runtime.stream import Stream


class FaultWord:
    def __init__(self, context: cl.Context, stream: Stream) -> None:
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        self.buffer = cl.Buffer(context, flags, hostbuf=np.zeros(1, np.uint32))
        self.armed = False  # whether a kernel that can fault was launched since the last check
        self._stream = stream
        self._codes: dict[str, int] = {}
        self._lock = threading.RLock()
        self._coding = threading.Lock()  # a check may be waiting for the backlog, whose kernels need codes

    def code(self, message: str) -> int:
        with self._coding:
            return self._codes.setdefault(message, len(self._codes) + 1)

    def check(self) -> None:
        """Raises `IndexError`, once, if a kernel has met a bad index."""
        if not self.armed:
            return
        word = np.zeros(1, np.uint32)
        with self._lock:
            self.armed = False
            self._stream.read(self.buffer, 0, word)
            if word[0]:
                self._stream.write(self.buffer, 0, np.zeros_like(word))
                messages = {code: message for message, code in self._codes.copy().items()}
                raise IndexError(messages.get(int(word[0]), "a kernel met an index that is out of range"))

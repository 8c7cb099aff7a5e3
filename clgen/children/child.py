"""The child process: answers calls to the service that its argument names, until its parent is gone."""

import os
import pickle
import pkgutil
import queue
import sys
import threading
from typing import BinaryIO

from clgen.errors import ClgenError


def main() -> None:
    # The pipes move aside, so that nothing a driver or a kernel prints can get into them.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, inbox), daemon=True).start()
    service = pkgutil.resolve_name(sys.argv[1])()
    while True:
        try:
            method, arguments = pickle.loads(inbox.get())
            reply = getattr(service, method)(*arguments)
        except Exception as error:
            # Only our own errors are sure to survive pickling.
            is_ours = type(error).__module__ == ClgenError.__module__
            reply = error if is_ours else ClgenError(f"{type(error).__name__}: {error}")
        pickle.dump(reply, replies)
        replies.flush()
        del reply  # an error's traceback holds device memory


def _listen(requests: BinaryIO, inbox: "queue.SimpleQueue[bytes]") -> None:
    """The pipe closes however the parent ends, and this thread runs even while the main one waits for a kernel."""
    try:
        while True:
            inbox.put(pickle.load(requests))
    finally:
        os._exit(0)


if __name__ == "__main__":
    main()

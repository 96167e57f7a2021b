"""The program of a worker process: answer each call that arrives, until the parent has gone."""

import os
import pickle
import threading
import traceback
from queue import SimpleQueue
from typing import BinaryIO


def serve() -> None:
    """Read pickled calls from standard input, and write (value, error) to standard output."""
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # Whatever a library reads or prints must not touch the two pipes.
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    os.dup2(nowhere, 1)
    calls: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_listen, args=(incoming, calls), daemon=True).start()
    while call := calls.get():
        outgoing.write(b".")
        outgoing.flush()
        pickle.dump(_answer(call), outgoing)
        outgoing.flush()


def _listen(incoming: BinaryIO, calls: SimpleQueue[bytes]) -> None:
    """The pipe closes when the parent ends, even if it is killed while a call is running."""
    try:
        while True:
            calls.put(pickle.load(incoming))
    finally:
        os._exit(0)


def _answer(call: bytes) -> bytes:
    try:
        return pickle.dumps((pickle.loads(call)(), None))
    except Exception as error:
        error.add_note(traceback.format_exc())  # A pickle keeps notes, but no traceback.
        return pickle.dumps((None, error))


if __name__ == "__main__":
    serve()

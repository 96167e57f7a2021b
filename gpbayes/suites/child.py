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
    except BaseException as error:  # A library may call sys.exit.
        return pickle.dumps((None, _portable(error)))


def _portable(error: BaseException) -> Exception:
    """The error itself if it survives pickling, or else its words."""
    copy: object
    try:
        copy = pickle.loads(pickle.dumps(error))
    except Exception:
        copy = None
    if not isinstance(copy, Exception):
        copy = RuntimeError(f"{type(error).__name__}: {error}")
    copy.add_note("".join(traceback.format_exception(error)))  # A pickle keeps no traceback.
    return copy


if __name__ == "__main__":
    serve()

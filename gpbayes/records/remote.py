"""Objects that live in a child process, and are used as if they lived in this one."""

import atexit
import os
import pickle
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from importlib import import_module
from inspect import getattr_static
from itertools import count
from operator import attrgetter, methodcaller
from typing import Any

from gpbayes.records.child import Child

PATIENCE = 0.03  # Seconds to wait before importing. An answer that takes longer takes far longer.
_keys = count()
_objects: dict[int, Any] = {}  # In a child: what it holds for its parent.


class Host:
    """A child process that holds objects. If it ends, the next call starts another.

    The child starts by importing the modules in `preload`. This process imports those in
    `meanwhile` whenever it would otherwise only wait for an answer.
    """

    def __init__(self, preload: Sequence[str] = (), meanwhile: Sequence[str] = ()) -> None:
        self._preload, self._meanwhile = preload, deque(meanwhile)
        self._released: deque[int] = deque()  # The collector adds to it, from any thread.
        self._lock = threading.Lock()
        self._start()
        atexit.register(self._stop)

    def build(self, factory: Callable[..., object], *arguments: Any) -> Any:
        """Stand in for `factory(*arguments)`, which is called in the child when first needed."""
        key = next(_keys)
        remote = Remote(partial(self._apply, key, partial(factory, *arguments)))
        weakref.finalize(remote, self._released.append, key)
        return remote

    def _apply(self, key: int, factory: Callable[[], object], action: Callable[[Any], Any]) -> Any:
        with self._lock, self._importing():
            if self._owner != os.getpid() or not self._child.usable:
                self._stop()
                self._start()
            if key not in self._held:
                self._child.call(pickle.dumps(partial(_hold, key, factory)))
                self._held.add(key)
            released = [self._released.popleft() for _ in range(len(self._released))]
            self._held.difference_update(released)
            return self._child.call(pickle.dumps(partial(_act, key, action, released)))

    @contextmanager
    def _importing(self) -> Iterator[None]:
        if not self._meanwhile:
            yield
            return
        answered = threading.Event()

        def load() -> None:
            while self._meanwhile and not answered.is_set():
                import_module(self._meanwhile.popleft())

        timer = threading.Timer(PATIENCE, load)
        timer.start()
        try:
            yield
        finally:
            answered.set()
            timer.cancel()
            timer.join()

    def _start(self) -> None:
        self._child, self._owner, self._held = Child(self._preload), os.getpid(), set[int]()

    def _stop(self) -> None:
        if self._owner == os.getpid():  # A fork of this process must leave the child alone.
            self._child.stop()


class Remote:
    """Forwards public attributes and methods. Arguments and results travel as pickles."""

    def __init__(self, apply: Callable[[Callable[[Any], Any]], Any]) -> None:
        self._apply = apply

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._is_method:
            raise AttributeError(f"The remote object has no attribute {name!r}.")
        if self._is_method[name]:
            return lambda *args, **kwargs: self._apply(methodcaller(name, *args, **kwargs))
        return self._apply(attrgetter(name))

    @cached_property
    def _is_method(self) -> Any:
        """By name, for every attribute that the object has."""
        return self._apply(_methods)


def local(thing: Any) -> Any:
    """A copy in this process of a remote object; any other object as it is."""
    return thing._apply(_itself) if isinstance(thing, Remote) else thing


def _hold(key: int, factory: Callable[[], object]) -> None:
    _objects[key] = factory()


def _act(key: int, action: Callable[[Any], Any], released: list[int]) -> Any:
    for each in released:
        _objects.pop(each, None)
    return action(_objects[key])


def _methods(thing: object) -> dict[str, bool]:
    return {name: callable(getattr_static(thing, name)) for name in dir(thing)}


def _itself(thing: object) -> object:
    return thing

"""How other threads get work done by the one thread that writes the store."""

import contextlib
import queue
import socket
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")


class WriteQueue:
    def __init__(self) -> None:
        self._letters: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = queue.SimpleQueue()
        self._bell, self._rope = socket.socketpair()
        self._bell.setblocking(False)
        self._rope.setblocking(False)

    def fileno(self) -> int:
        """Readable while there is post."""
        return self._bell.fileno()

    def post(self, work: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        self._letters.put((work, future))
        with contextlib.suppress(OSError):  # it is ringing already, or the service has stopped
            self._rope.send(b"!")
        return future

    def collect(self) -> Iterator[tuple[Callable[[], Any], Future[Any]]]:
        with contextlib.suppress(BlockingIOError):
            self._bell.recv(1 << 16)
        for _ in range(self._letters.qsize()):
            yield self._letters.get()

    def close(self) -> None:
        self._bell.close()
        self._rope.close()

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
        self._work: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = queue.SimpleQueue()
        self._wake_reader, self._wake_writer = socket.socketpair()
        self._wake_reader.setblocking(False)
        self._wake_writer.setblocking(False)

    def fileno(self) -> int:
        """Readable while work is waiting."""
        return self._wake_reader.fileno()

    def put(self, work: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        self._work.put((work, future))
        with contextlib.suppress(OSError):  # the reader has yet to wake, or the service has stopped
            self._wake_writer.send(b"!")
        return future

    def take_all(self) -> Iterator[tuple[Callable[[], Any], Future[Any]]]:
        with contextlib.suppress(BlockingIOError):
            self._wake_reader.recv(1 << 16)
        for _ in range(self._work.qsize()):
            yield self._work.get()

    def close(self) -> None:
        self._wake_reader.close()
        self._wake_writer.close()

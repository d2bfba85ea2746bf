"""Buffering under paho, which otherwise makes four system calls to read a message and one to acknowledge it."""

import contextlib
import io
import socket
import ssl
from typing import cast

from paho.mqtt.client import Client

_CHUNK = 1 << 18  # also more than a TLS record, so no decrypted bytes hide from poll()
_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


class BufferedSocket:
    """A non-blocking socket that reads in large chunks, and sends only on `flush`."""

    def __init__(self, raw: socket.socket) -> None:
        raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._raw = raw
        self._read = io.BytesIO().read
        self.unsent = bytearray()
        self.drained = True  # the last read found nothing waiting

    def recv(self, size: int) -> bytes:
        if data := self._read(size):
            return data
        self.drained = True
        self._read = io.BytesIO(self._raw.recv(_CHUNK)).read
        self.drained = False
        return self._read(size)

    def send(self, data: bytes) -> int:
        self.unsent += data
        return len(data)

    def flush(self) -> None:
        """Send what the network takes now. A broken connection shows at the next read."""
        try:
            while self.unsent:
                del self.unsent[: self._raw.send(self.unsent[:_CHUNK])]
        except _WOULD_BLOCK:
            pass
        except OSError:
            self.unsent.clear()
            with contextlib.suppress(OSError):
                self._raw.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.flush()
        self._raw.close()

    def fileno(self) -> int:
        return self._raw.fileno()

    def setblocking(self, flag: bool) -> None:
        self._raw.setblocking(flag)


class BufferedClient(Client):
    """paho wraps its socket at this same point for WebSockets."""

    def _create_socket(self) -> BufferedSocket:  # type: ignore[override]
        return BufferedSocket(cast(socket.socket, super()._create_socket()))

    @property
    def stream(self) -> BufferedSocket | None:
        return cast(BufferedSocket | None, self.socket())

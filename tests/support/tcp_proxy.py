"""A loopback TCP relay whose connections can be cut or stalled."""

import contextlib
import socket
import threading


class Link:
    def __init__(self, *ends):
        self.ends, self.closed = ends, False
        self.flowing = threading.Event()
        self.flowing.set()

    def close(self):
        self.closed = True
        self.flowing.set()
        for end in self.ends:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


class TcpProxy:
    """`next_trouble` ("cut" or "stall") strikes the next large chunk half-way; its link joins `struck`."""

    def __init__(self, port):
        self.next_trouble, self.struck, self.links = None, [], []
        self.relayed = 0  # bytes, both ways
        self._upstream = ("127.0.0.1", port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"mqtt://127.0.0.1:{self._listener.getsockname()[1]}"

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=(self._listener.accept()[0],), daemon=True).start()

    def _serve(self, near):
        with near, contextlib.suppress(OSError), socket.create_connection(self._upstream) as far:
            self.links.append(link := Link(near, far))
            for end in link.ends:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            back = threading.Thread(target=self._relay, args=(link, far, near), daemon=True)
            back.start()
            self._relay(link, near, far)
            back.join()

    def _relay(self, link, source, sink):
        with contextlib.suppress(OSError):
            while chunk := source.recv(1 << 16):
                self.relayed += len(chunk)
                link.flowing.wait()
                if len(chunk) > 500 and (trouble := self.next_trouble):
                    self.next_trouble = None
                    sink.sendall(chunk[: len(chunk) // 2])
                    chunk = chunk[len(chunk) // 2 :]
                    link.close() if trouble == "cut" else link.flowing.clear()
                    self.struck.append(link)
                    link.flowing.wait()
                sink.sendall(chunk)
        link.flowing.wait()
        link.close()

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        with self._listener, contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        for link in self.links:
            link.close()

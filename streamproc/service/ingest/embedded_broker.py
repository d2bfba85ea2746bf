"""A small MQTT 3.1.1 broker on loopback, for trials or for a gateway on the same machine."""

import asyncio
import logging
import socket
import threading
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from amqtt.broker import Broker as Amqtt
from amqtt.plugins.base import BaseAuthPlugin
from amqtt.session import Session

from streamproc.domain.errors import InputError
from streamproc.runtime.mqtt.broker import Broker


class WaitForService(BaseAuthPlugin):  # type: ignore[misc]
    """Keeps other clients waiting until the service has subscribed, since what they sent would go nowhere."""

    @dataclass
    class Config:
        service: str = ""
        subscribed: Any = None  # a callable: amqtt copies its configuration, and an Event cannot be copied

    async def authenticate(self, *, session: Session) -> bool:
        while session.client_id != self.config.service and not self.config.subscribed():
            await asyncio.sleep(0.02)
        return True


class EmbeddedBroker(threading.Thread):
    def __init__(self, address: tuple[str, int], service: str) -> None:
        super().__init__(name="embedded broker", daemon=True)
        host, port = address
        try:
            with socket.create_server(address) as trial:  # also turns port 0 into a free one
                port = trial.getsockname()[1]
        except OSError as error:
            raise InputError(
                f"the embedded broker cannot listen on {host}:{port} ({error.strerror}). "
                "To use a broker that is there already, set url under [mqtt]; or set listen to another port"
            ) from error
        self.broker = Broker(f"mqtt://{host}:{port}")
        self.subscribed = threading.Event()
        gate = {"service": service, "subscribed": lambda: self.subscribed.is_set()}
        self._config = {
            "listeners": {"default": {"type": "tcp", "bind": f"{host}:{port}"}},
            "plugins": {f"{__name__}.{WaitForService.__name__}": gate},
        }
        self._listening: Future[None] = Future()
        self._stopping = threading.Event()

    def start(self) -> None:
        for chatty in ("amqtt", "transitions"):
            logging.getLogger(chatty).setLevel(logging.CRITICAL)
        super().start()
        self._listening.result()

    def run(self) -> None:
        asyncio.run(self._serve())

    async def _serve(self) -> None:
        try:
            server = Amqtt(self._config)
            await server.start()
        except Exception as error:
            self._listening.set_exception(error)
            return
        self._listening.set_result(None)
        while not self._stopping.is_set():
            await asyncio.sleep(0.05)
        await server.shutdown()

    def stop(self) -> None:
        self._stopping.set()
        self.join(3.0)

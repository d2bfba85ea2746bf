"""A thread that carries what the store holds to somewhere else, from a cursor, at least once."""

import logging
import threading
from abc import ABC, abstractmethod
from pathlib import Path

from streamproc.store.database import Store

log = logging.getLogger(__name__)

_IDLE_S = 0.1
_FIRST_RETRY_S, _LONGEST_RETRY_S = 0.25, 5.0


class Undeliverable(Exception):
    """The destination cannot take anything now."""

    def __init__(self, problem: str, retry_after: float | None = None) -> None:
        super().__init__(problem)
        self.retry_after = retry_after


class Sink(threading.Thread, ABC):
    """`cursors` maps a setting's name to the last id delivered. The store's writer saves it now and then."""

    def __init__(self, name: str, state_dir: Path, cursors: dict[str, int]) -> None:
        super().__init__(name=name, daemon=True)
        self.cursors = cursors
        self.problem = ""
        self._state_dir = state_dir
        self._stopping = threading.Event()

    @abstractmethod
    def deliver(self, store: Store) -> bool:
        """Deliver one batch and move the cursors past it. True if more is waiting."""

    def run(self) -> None:
        retry_s = _FIRST_RETRY_S
        with Store(self._state_dir) as store:
            while not self._stopping.is_set():
                try:
                    pause = 0.0 if self.deliver(store) else _IDLE_S
                except Undeliverable as trouble:
                    if not self.problem:
                        log.warning("waiting for %s: %s", self.name, trouble)
                    self.problem = str(trouble)
                    pause, retry_s = trouble.retry_after or retry_s, min(2 * retry_s, _LONGEST_RETRY_S)
                else:
                    if self.problem:
                        log.info("%s is back", self.name)
                    self.problem, retry_s = "", _FIRST_RETRY_S
                self._stopping.wait(pause)

    def stop(self) -> None:
        self._stopping.set()
        if self.is_alive():
            self.join(2.0)  # a request that hangs is simply sent again next time

"""The service's main loop. This thread alone reads MQTT, drives the stations and writes the store."""

import logging
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING

from streamproc.domain import times
from streamproc.domain.errors import InputError
from streamproc.runtime import systemd
from streamproc.runtime.folder_lock import try_lock
from streamproc.runtime.mqtt.connection import Message
from streamproc.service.admin.commands import Command
from streamproc.service.admin.control import ControlServer, Vitals
from streamproc.service.admin.operations import carry_out
from streamproc.service.config import Config
from streamproc.service.fleet import Fleet
from streamproc.service.health.alarms import Watch
from streamproc.service.health.round_trip import round_trips
from streamproc.service.ingest.consumer import Consumer
from streamproc.service.ingest.subscription import note_session, session_id, subscribe
from streamproc.service.ingest.workload import in_steps, is_backed_up
from streamproc.service.jobs.fit_pool import FitPool
from streamproc.service.jobs.fit_task import FitTask, Outcome
from streamproc.service.retention import Pruner
from streamproc.service.sinks.mqtt import MqttSink
from streamproc.service.sinks.sink import Sink, Undeliverable
from streamproc.service.sinks.webhook import WebhookSink
from streamproc.service.warm_up import warm_up
from streamproc.service.write_queue import WriteQueue
from streamproc.store import quarantine
from streamproc.store.database import Store
from streamproc.store.rollups import RollupBuilder

if TYPE_CHECKING:
    from streamproc.service.ingest.embedded_broker import EmbeddedBroker
    from streamproc.service.sinks.influxdb.sink import InfluxSink

log = logging.getLogger(__name__)

_POLL_S = 0.25
_SAVE_EVERY_S = _BEAT_EVERY_S = 1.0
_WATCH_EVERY_S = 10.0
_STORE_RETRY_S = 1.0
_STALLED_S = 120.0
_COMMAND_S = 600.0
_TRICKLE = 20  # more messages than this in one turn mean that others are waiting


class Service:
    """Enter it, then `run` it, in one thread. `submit` and `vitals` are for any thread."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.workers: list[threading.Thread] = []  # the service is unhealthy once any of these has died
        self._started = times.now()
        self._mailbox = WriteQueue()
        self._feeds: list[Sink] = []
        self._influx: InfluxSink | None = None
        self._embedded: EmbeddedBroker | None = None
        self._saved: dict[str, int] = {}
        self._store_problem = ""
        self._last_beat = self._next_save = self._next_watch = time.monotonic()
        self._subscribed_on = 0

    def __enter__(self) -> "Service":
        with ExitStack() as stack:
            self._open(stack)
            self._closing = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.close()

    def _open(self, stack: ExitStack) -> None:
        config = self.config
        lock = try_lock(config.state_dir)
        if lock is None:
            raise InputError(f"{config.state_dir}: another streamproc is using this state folder")
        stack.enter_context(lock)
        stack.callback(self._mailbox.close)
        self._store = store = stack.enter_context(Store(config.state_dir, write=True))
        self._fleet = Fleet(store, config)
        with self._fleet.transaction():
            self._fleet.load_all()
            self._announcer = MqttSink(store, config.mqtt.publish_readings)
            if config.influxdb:
                from streamproc.service.sinks.influxdb.sink import InfluxSink

                self._influx = InfluxSink(store, config, self.vitals, self._reject_lines)
                self._feeds.append(self._influx)
            if config.alarms.webhook:
                self._feeds.append(
                    WebhookSink(store, config.state_dir, config.alarms.webhook.get_secret_value())
                )
            broker = config.mqtt.broker
            if broker is None:
                from streamproc.service.ingest.embedded_broker import EmbeddedBroker

                self._embedded = EmbeddedBroker(config.mqtt.listen, session_id(store, config))
                broker = self._embedded.broker
            self.connection = subscribe(store, config, broker)
        warm_up()
        self._fleet.compile_scorers()
        self._consumer = Consumer(self._fleet, self.connection)
        self._outliner = RollupBuilder(store)
        self._pruner = Pruner(store, config)
        self._watch = Watch(store, config, self._started)
        stack.callback(self._attempt, self._save_cursors)
        self._fits = FitPool(
            config.fits.workers, config.fits.timeout / times.SECOND, self._deliver_fit, config.fits.niceness
        )
        stack.callback(self._fits.close)
        self.workers += self._fits.threads
        control = ControlServer(config.state_dir, self.submit, self.vitals)
        for worker in (*self._feeds, control, self._embedded):
            if worker is not None:
                worker.start()
                stack.callback(worker.stop)
                self.workers.append(worker)
        stack.callback(self.connection.close)

    def run(self, stop: threading.Event, on_ready: Callable[[], object] = lambda: None) -> None:
        systemd.notify("READY=1")  # a broker that is down is waited for, and is no reason to be restarted
        while not stop.is_set():
            self._turn(stop)
            if self.connection.ready and self._subscribed_on != self.connection.links:
                first, self._subscribed_on = not self._subscribed_on, self.connection.links
                self._note_subscribed()
                if first:
                    on_ready()
        # The embedded broker's queue dies with it, and its publishers have had their acknowledgements.
        deadline = time.monotonic() + 60
        while self._embedded and not self._store_problem and self._turn(stop) and time.monotonic() < deadline:
            pass

    def submit(self, command: Command) -> int:
        return self._mailbox.post(partial(carry_out, self._fleet, command)).result(_COMMAND_S)

    def vitals(self, check: bool = False) -> Vitals:
        stalled = time.monotonic() - self._last_beat > _STALLED_S
        return Vitals(
            started=self._started,
            broker=f"{self.connection.broker}{' (embedded)' if self._embedded else ''}",
            broker_problem=self.connection.problem,
            influxdb_problem=self._influx.problem if self._influx else "",
            store_problem=self._store_problem,
            fits_pending=self._fits.pending,
            dead_workers=[worker.name for worker in self.workers if not worker.is_alive()]
            + ["intake"] * stalled,
            round_trips=round_trips(self.connection.broker, self.config.influxdb) if check else {},
        )

    def _turn(self, stop: threading.Event) -> bool:
        """One round of everything. True if messages came."""
        catching_up = self._consumer.behind and not self._store_problem
        messages = self.connection.poll(0 if catching_up else _POLL_S, wake=self._mailbox.fileno())
        self._take(messages, stop)
        if self._consumer.behind and not is_backed_up(messages):  # the others' frames may be behind these
            self._attempt(self._consumer.catch_up)
        self._answer_post()
        for errand in self._fleet.new_errands():
            self._fits.submit(errand)
        self._consumer.echo_receipts()
        self._announcer.announce(self.connection)
        self._beat()
        now = time.monotonic()
        if now >= self._next_save:
            self._next_save = now + _SAVE_EVERY_S
            self._attempt(self._save_cursors)
        if now >= self._next_watch:
            self._next_watch = now + _WATCH_EVERY_S
            self._attempt(self._keep_house)
        if len(messages) <= _TRICKLE:
            self._attempt(self._outliner.work)
        return bool(messages)

    def _take(self, messages: list[Message], stop: threading.Event) -> None:
        for step in in_steps(messages):
            while not self._attempt(partial(self._consumer.take, step)):
                self._beat()
                if stop.wait(_STORE_RETRY_S):
                    return  # never acknowledged, so the broker still has them
            self._consumer.echo_receipts()
            self._beat()

    def _beat(self) -> None:
        now = time.monotonic()
        if now - self._last_beat < _BEAT_EVERY_S:
            return
        self._last_beat = now
        if not self.vitals().dead_workers:
            systemd.notify("WATCHDOG=1")

    def _attempt(self, write: Callable[[], object]) -> bool:
        """False if the store cannot be written now, as on a full disk."""
        changes = self._store.sql.total_changes
        try:
            write()
        except sqlite3.OperationalError as error:
            if not self._store_problem:
                log.error(
                    "cannot write %s, so nothing is acknowledged until it can: %s", self._store.path, error
                )
            self._store_problem = str(error)
            return False
        if self._store_problem and self._store.sql.total_changes != changes:
            log.info("the store can be written again")
            self._store_problem = ""
        return True

    def _answer_post(self) -> None:
        for work, future in self._mailbox.collect():
            try:
                with self._fleet.transaction():
                    answer = work()
            except Exception as error:
                if not isinstance(error, InputError):
                    log.exception("a command or a fit's result could not be taken")
                future.set_exception(error)
            else:
                future.set_result(answer)

    def _deliver_fit(self, errand: FitTask, outcome: Outcome) -> None:
        self._mailbox.post(partial(self._fleet.take_fit, errand.station, errand.order, outcome))

    def _reject_lines(self, rejected: list[tuple[str, str]]) -> None:
        def hold() -> None:
            for line, reason in rejected:
                quarantine.hold(self._store, times.now(), quarantine.REJECTED_TOPIC, reason, line.encode())

        try:  # waited for, or the feed's cursor could pass a line that is nowhere accounted for
            self._mailbox.post(hold).result(_STALLED_S)
        except (sqlite3.OperationalError, TimeoutError):
            raise Undeliverable("it rejects lines, and the quarantine cannot be written") from None

    def _note_subscribed(self) -> None:
        if self._embedded:
            self._embedded.subscribed.set()
        else:
            self._attempt(partial(note_session, self._store, self.config, self.connection))

    def _save_cursors(self) -> None:
        cursors = dict(self._announcer.cursors)
        for feed in self._feeds:
            cursors |= feed.cursors
        if cursors != self._saved:
            with self._store.transaction():
                for name, at in cursors.items():
                    self._store.set_setting(name, at)
            self._saved = cursors

    def _keep_house(self) -> None:
        with self._fleet.transaction():
            self._watch.look(times.now(), self.connection.ready)
            self._pruner.step()

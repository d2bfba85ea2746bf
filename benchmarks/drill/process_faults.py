"""Faults of the service and the gateways. Each returns only once it has seen itself strike."""

import os
import resource
import signal
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from benchmarks.drill.probes import ANALYTES
from benchmarks.drill.rig import FILE_STATIONS, POLLED_STATION
from streamproc.domain import times
from streamproc.domain.errors import InputError
from streamproc.domain.events import Event, EventKind
from streamproc.formats import wire
from streamproc.runtime.mqtt.broker import Broker
from streamproc.runtime.mqtt.publisher import Publisher
from streamproc.service.admin.commands import AddEvent, AddLabs, ModelAction
from streamproc.service.admin.control import HealthRequest, ServiceFailure, ask

_BLOCK = 4096
_WORK_TICKS = 2  # of CPU time, at 100 a second. A fast machine re-tunes in under 10


@contextmanager
def _disk_full(process, free_from):
    """No byte can be written past `free_from` in any file, so a write may be torn part of the way."""
    limits = resource.prlimit(process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (free_from, limits[1]))
    yield
    if process.poll() is None:
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, limits)


def kill_service(rig, random):
    rig.await_traffic()
    time.sleep(random.uniform(0, 0.3))
    with rig.killed(rig.service):
        pass


def fill_services_disk(rig, random):
    rig.until("the station to exist", lambda: rig.gateways[FILE_STATIONS[0]].status().stored)
    with _disk_full(rig.service.process, free_from := random.choice([0, 30_000, 300_000])):
        rig.until("the store to fail", lambda: _health(rig).store_problem)
        if not free_from:  # with some room, a small write may succeed and end the trouble for a moment
            rig.assert_status_names("service")
            _must_fail(rig, AddEvent(FILE_STATIONS[0], Event(times.now(), EventKind.NOTE, "a full disk")))
        time.sleep(random.uniform(0.5, 2))
        if random.random() < 0.25:
            with rig.killed(rig.service):
                pass
    rig.await_traffic()


def _must_fail(rig, command):
    try:
        ask(rig.service.state_dir, command)
    except (ServiceFailure, InputError):
        return
    raise AssertionError(f"{command} was not refused")


def remove_default_model(rig, random):
    """A new station then cannot be loaded, for a message or a command. It recovers once the file is back."""
    model, name = rig.folder / "first.model", f"new{random.getrandbits(32):x}"
    rig.until("every station to have started", lambda: all(g.status().stored for g in rig.gateways.values()))
    model.rename(aside := model.with_suffix(".aside"))
    result, topic = rig.probes[FILE_STATIONS[0]].river.labs[0], wire.topic(name, "lab")

    def publish():
        with suppress(OSError), Publisher(Broker(rig.broker.url)) as publisher:
            publisher.publish(topic, wire.encode_lab(result))

    query = "SELECT 1 FROM quarantine WHERE topic = ?"
    rig.until("its quarantine", lambda: rig.ask_store(query, topic) or publish() or time.sleep(1))
    _must_fail(rig, ModelAction(name, ANALYTES[0], "pin"))
    rig.await_traffic()
    rig.until("status to name the station", lambda: name in rig.status_problems())
    aside.rename(model)
    rig.until("the station to recover", lambda: name not in rig.status_problems())


def _health(rig):
    return rig.until("the service to answer", lambda: ask(rig.service.state_dir, HealthRequest(False)))


def damage_numba_cache(rig, random, how):
    """As a power cut leaves files that were never synced: cut short, or with blocks of zeros."""
    with rig.killed(rig.service):
        path = random.choice(
            sorted(rig.numba_cache.rglob("*scan_frames*.nb" + ("i" if how == "index" else "c")))
        )
        content = path.read_bytes()
        if how == "block":
            damaged = content[:_BLOCK] + bytes(_BLOCK) + content[2 * _BLOCK :]
        else:
            damaged = content[: random.randrange(len(content))]
        path.write_bytes(damaged)
    rig.await_traffic()
    assert not path.exists() or path.read_bytes() != damaged, f"the damaged {path.name} is still in use"


def kill_retune_worker(rig, random):
    """Lab results warm the worker and change the models. Then a re-tune is killed while it computes."""
    station, state_dir = random.choice(FILE_STATIONS), rig.service.state_dir
    probe, retune = rig.probes[station], ModelAction(station, random.choice(ANALYTES), "retune")
    rig.until("three days of frames", lambda: rig.gateways[station].status().stored > 900)
    newest = probe.river.times[probe.written]
    ask(state_dir, AddLabs({station: [result for result in probe.river.labs if result.time < newest]}))
    deaths = "SELECT count(*) FROM records WHERE body LIKE '%tune failed (its process died)%'"
    before = rig.ask_store(deaths)
    for attempt in range(6):  # the first is left to finish, and a later one may finish before it is struck
        rig.until("fits to end", lambda: not _health(rig).fits_pending)
        if rig.ask_store(deaths) > before:
            return
        worker = _worker(rig) if attempt else None
        idle = worker and _cpu_ticks(worker)
        ask(state_dir, retune)
        rig.until("the re-tune to start", lambda: _health(rig).fits_pending)
        while worker and _health(rig).fits_pending:
            if _cpu_ticks(worker) >= idle + _WORK_TICKS:
                os.kill(worker, signal.SIGKILL)
                rig.until("the failure's record", lambda: rig.ask_store(deaths) > before or _settled(rig))
                break
            time.sleep(0.01)
    raise AssertionError("no re-tune was caught at work")


def _settled(rig):
    """No fit is running, and the service has taken in the last one's outcome."""
    return not _health(rig).fits_pending and ask(rig.service.state_dir, AddLabs({})) is not None


def _worker(rig):
    threads = Path(f"/proc/{rig.service.process.pid}/task").iterdir()
    children = [pid for thread in threads for pid in _text(thread / "children").split()]
    return next((int(pid) for pid in children if "spawn_main" in _text(Path(f"/proc/{pid}/cmdline"))), None)


def _text(path):
    try:
        return path.read_text()
    except OSError:  # the thread has ended
        return ""


def _cpu_ticks(pid):
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]))


def kill_gateway(rig, random):
    name = random.choice(sorted(rig.gateways))
    before = rig.handled(name)
    rig.until("the gateway to be at work", lambda: rig.handled(name) > before)
    time.sleep(random.uniform(0, 0.3))
    with rig.killed(rig.gateways[name]):
        time.sleep(random.uniform(0, 1))


def fill_gateways_disk(rig, random):
    name = random.choice(sorted(rig.gateways))
    gateway, since = rig.gateways[name], len(rig.gateways[name].log)
    with _disk_full(gateway.process, random.choice([0, 6_000, 20_000])):
        rig.until("the spool to fail", lambda: "frames wait in memory" in gateway.log[since:])
        time.sleep(random.uniform(0.5, 2))
        if name != POLLED_STATION and random.random() < 0.4:  # a polled probe has no file to read again
            with rig.killed(gateway):
                return
    rig.until("the spool to recover", lambda: "can be written again" in gateway.log[since:])


def reset_clock_in_files(rig, random, to):
    name = random.choice(FILE_STATIONS)
    rig.until("the first rows to be stored", lambda: rig.gateways[name].status().stored > 100)
    probe = rig.probes[name]
    row = probe.reset_clock(to, random.randint(3, 20))[0]
    table, column = ("frames", "absorbance") if to == "2000" else ("quarantine", "payload")
    where = f"instr({column}, ?)" + f" AND time = {probe.times[row]} AND station > 0" * (to == "2000")
    query = f"SELECT 1 FROM {table} WHERE {where}"
    rig.until("a row by the reset clock", lambda: rig.ask_store(query, probe.absorbance[row].tobytes()))


def reset_polled_probes_clock(rig, random):
    probe, gateway = rig.polled, rig.gateways[POLLED_STATION]
    since = len(gateway.log)
    probe.clock_error = random.choice([0, 946_684_800]) - time.time()
    rig.until("the gateway to notice", lambda: "clock is wrong" in gateway.log[since:])
    time.sleep(random.uniform(0, 1))
    probe.clock_error, written = 0.0, probe.written
    rig.until("the clock to be believed again", lambda: probe.written > written + 2)


def write_garbage_row(rig, random):
    name, word = random.choice(FILE_STATIONS), f"garbage{random.getrandbits(32):x}"
    rig.probes[name].write_garbage(word)
    rig.until("the row to be reported", lambda: word in rig.gateways[name].log)

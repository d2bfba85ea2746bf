import sqlite3
import tempfile
from contextlib import closing, nullcontext
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from streamproc.domain.errors import InputError
from streamproc.domain.grid import Grid
from streamproc.formats.wire import Frame
from streamproc.gateway.maintenance import spool_status
from streamproc.gateway.spool import Spool
from streamproc.store.spool_file import FILE_NAME, VERSION, SpoolFile


def frame(time):
    return Frame(time, Grid([254.0 + time % 2]), time.to_bytes(4), "Ok", "17")


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=30)
@given(st.lists(st.tuples(st.sampled_from(["add", "store", "refuse"]), st.integers(1, 4), st.booleans())))
def test_whenever_the_disk_is_full_each_frame_is_waiting_stored_or_refused(full_disk, steps):
    waiting, added, stored, refused = [], 0, 0, 0
    with tempfile.TemporaryDirectory() as name:
        with Spool(folder := Path(name)) as spool:
            for action, count, full in steps:
                with full_disk() if full else nullcontext():
                    if action == "add":
                        new, added = [frame(added + step) for step in range(count)], added + count
                        spool.add(new, {b"read": added.to_bytes(4)})
                        waiting += new
                    elif batch := spool.waiting(count):
                        spool.record_outcomes(dict.fromkeys(batch, "clock" * (action == "refuse")))
                        spool.write()
                        del waiting[:count]
                        stored += len(batch) * (action == "store")
                        refused += len(batch) * (action == "refuse")
                    assert list(spool.waiting(1000).values()) == waiting
                with SpoolFile(folder) as after_a_crash:
                    read = int.from_bytes(after_a_crash.marks().get(b"read", b""))
                found = spool_status(folder)
                assert read == found.waiting + found.stored + sum(found.refused.values())
        with Spool(folder) as spool:
            assert list(spool.waiting(1000).values()) == waiting
        assert (spool_status(folder).stored, sum(spool_status(folder).refused.values())) == (stored, refused)


def test_a_spool_opens_and_gives_its_frames_on_a_full_disk(tmp_path, full_disk):
    with Spool(tmp_path) as spool:
        spool.add([frame(1)], {})
    with full_disk(), Spool(tmp_path) as spool:
        spool.add([frame(2)], {})
        assert spool.problem
        assert list(spool.waiting(5).values()) == [frame(1), frame(2)]


@pytest.mark.parametrize("size", range(0, 48_000, 4_000))
def test_a_write_torn_at_any_place_stops_nothing_and_loses_nothing(spool, full_disk, size):
    spool.add([frame(1)], {})
    with full_disk(size):
        spool.add([frame(3)], {})
        assert frame(3) in spool.waiting(5).values()
    spool.write()
    assert not spool.problem and list(spool.waiting(5).values()) == [frame(1), frame(3)]


def test_memory_for_a_full_disk_is_bounded_and_freed_by_receipts(spool, full_disk, monkeypatch):
    monkeypatch.setattr("streamproc.gateway.spool.MEMORY_BYTES", 8)
    with full_disk():
        spool.add([frame(1), frame(2)], {})
        assert not spool.has_room
        spool.record_outcomes(dict.fromkeys(spool.waiting(1), ""))
        assert spool.has_room


def test_a_frame_refused_twice_is_kept_once(spool, tmp_path):
    spool.add([frame(1), frame(1)], {})
    spool.record_outcomes(dict.fromkeys(spool.waiting(2), "clock"))
    spool.write()
    assert spool_status(tmp_path / "spool").refused == {"clock": 1}


def test_a_second_gateway_on_one_spool_is_refused(spool, tmp_path):
    with pytest.raises(InputError, match="another streamproc"):
        Spool(tmp_path / "spool")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (f"user_version = {VERSION + 1}", "newer"),
        ("application_id = 7", "not a gateway's"),
        (None, "damaged"),
    ],
)
def test_a_spool_that_cannot_be_used_is_refused_untouched(tmp_path, change, message):
    path = tmp_path / FILE_NAME
    with Spool(tmp_path):
        pass
    if change:
        with closing(sqlite3.connect(path)) as sql:
            sql.execute(f"PRAGMA {change}")
    else:
        path.write_bytes(b"\xff" * 100 + path.read_bytes()[100:])
    before = path.read_bytes()
    with pytest.raises(InputError, match=message):
        Spool(tmp_path)
    assert path.read_bytes() == before

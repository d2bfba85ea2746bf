import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamproc.domain.flags import Reason
from streamproc.domain.readings import Readings
from streamproc.domain.times import DAY, HOUR, MINUTE
from streamproc.store import rollups
from streamproc.store.database import Store
from streamproc.store.readings import PUBLISHED, add_readings, pack
from streamproc.store.rollups import RollupBuilder, read_rollup, read_series

UP, OTHER = 1, 2


def open_store(folder):
    store = Store(folder, write=True)
    store.sql.execute("PRAGMA synchronous = OFF")
    store.add_station("up")
    store.add_station("other")
    return store


def add(store, times, values, reasons=0, station=UP, revision=PUBLISHED, analyte="cod"):
    value, bits = np.array([values], float), np.zeros((1, len(times)), np.uint32) + np.uint32(reasons)
    readings = Readings((analyte,), ("m",), value, value - 1, value + 1, bits, np.array(times, np.int64))
    with store.transaction():
        add_readings(store, station, pack(readings), revision)
        store.count_frames(station, 0, store.value("SELECT max(time) FROM readings"), 0)


def extremes(points):
    groups = {}
    for time, value, reasons in points:
        groups.setdefault((time // HOUR, reasons), []).append(value)
    return {key: (min(values), max(values)) for key, values in groups.items()}


@settings(max_examples=25)
@given(seed=st.integers(0, 1000), steps=st.lists(st.integers(0, 2), min_size=1, max_size=6))
def test_every_hours_extremes_are_right_however_late_frames_come_and_however_far_it_lags(
    tmp_path_factory, seed, steps
):
    rng, known = np.random.default_rng(seed), []
    times = rng.permutation(np.arange(-3 * DAY, 3 * DAY, 10 * MINUTE))  # on both sides of 1970
    with open_store(tmp_path_factory.mktemp("store")) as store, pytest.MonkeyPatch.context() as patch:
        patch.setattr(rollups, "_FEWEST_NEW", 1)
        patch.setattr(rollups, "_MOST_NEW", 500 if seed % 2 else 100)
        builder = RollupBuilder(store)
        for batch, count in zip(np.array_split(times, len(steps)), steps, strict=True):
            values = rng.integers(0, 1000, len(batch))
            reasons = rng.choice([0, 0, int(Reason.SPIKE), int(Reason.DRY)], len(batch))
            add(store, batch, values, reasons)
            add(store, batch[:20], values[:20] + 5000, station=OTHER)
            add(store, batch[:20], values[:20] + 5000, revision=1)
            known += zip(batch.tolist(), values.tolist(), reasons.tolist(), strict=True)
            for _ in range(count):
                builder.step()
            start, end = sorted(rng.integers(-4 * DAY, 4 * DAY, 2).tolist())
            for period in ((start, end), (-9 * DAY, 9 * DAY)):
                points = read_rollup(store, UP, "cod", *period)
                wanted = extremes(dot for dot in known if period[0] <= dot[0] <= period[1])
                assert extremes(points[["time", "value", "reasons"]].tolist()) == wanted
                assert (np.diff(points["time"]) > 0).all()


def test_finished_days_are_read_without_their_readings_and_short_periods_in_full(tmp_path):
    times = np.arange(0, 10 * DAY + 1, MINUTE)
    with open_store(tmp_path) as store:
        add(store, times[:720], np.ones(720), analyte="doc")
        add(store, times[720:], np.sin(times[720:]))
        builder = RollupBuilder(store)
        while builder.step():
            pass
        assert len(read_series(store, UP, "cod", DAY, 2 * DAY - 1).points) == 1440
        whole = read_series(store, UP, "cod", 0, 10 * DAY)
        assert (whole.rolled_up, len(whole.points)) == (True, 2 * (240 - 12) + 1)
        store.sql.execute("DELETE FROM readings WHERE time < ?", (10 * DAY,))
        assert (read_rollup(store, UP, "cod", 0, 10 * DAY) == whole.points).all()
        assert len(read_rollup(store, UP, "doc", 0, 10 * DAY)) == 2 * 12

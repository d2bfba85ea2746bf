import numpy as np

from streamproc.domain.readings import Readings
from streamproc.store.database import Store
from streamproc.store.readings import add_readings, pack, readings_between


def test_readings_come_back_in_time_order_across_pages_and_model_sets(tmp_path, monkeypatch):
    monkeypatch.setattr("streamproc.store.readings._PAGE", 7)

    def analytes(time):
        return ("cod", "doc")[: 1 + time // 3 % 2]

    with Store(tmp_path, write=True) as store:
        for time in np.random.default_rng(0).permutation(40).tolist():
            names = analytes(time)
            value = time + np.arange(len(names))[:, None] / 2
            reasons = np.zeros(value.shape, np.uint32)
            readings = Readings(names, names, value, value, value, reasons, np.array([time]))
            add_readings(store, 1, pack(readings))
        found = [
            (time, batch.analytes, value)
            for batch in readings_between(store, 1, 2, 36)
            for time, value in zip(batch.times.tolist(), batch.value.T.tolist(), strict=True)
        ]
    assert found == [
        (time, analytes(time), [time, time + 0.5][: len(analytes(time))]) for time in range(2, 37)
    ]

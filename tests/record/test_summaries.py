from datetime import UTC

import numpy as np

from streamproc.domain.flags import Reason
from streamproc.domain.readings import Readings
from streamproc.domain.times import DAY, HOUR
from streamproc.record.summaries import summarise_periods


def test_fouled_readings_are_counted_but_left_out_and_a_storm_stays_in():
    value = np.array([[10.0] * 6 + [40.0] * 6 + [500.0] * 12])
    reasons = np.array([[0] * 6 + [Reason.OUTSIDE_CALIBRATION] * 6 + [Reason.FOULED] * 12], np.uint32)
    readings = Readings(("cod",), ("m",), value, value, value, reasons, HOUR * np.arange(24))
    (day,) = summarise_periods([readings], "daily", UTC, HOUR, 0, DAY - 1)
    assert (day.good, day.suspect, day.failed, day.availability, day.mean, day.maximum) == (
        6,
        18,
        0,
        0.5,
        25,
        40,
    )

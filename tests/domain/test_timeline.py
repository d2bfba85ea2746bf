import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from streamproc.domain.events import Event, EventKind
from streamproc.domain.grid import Grid
from streamproc.domain.labs import LabResult
from streamproc.domain.spectra import Spectra
from streamproc.domain.timeline import in_arrival_order, interleave

moments = st.lists(st.integers(0, 30), unique=True, max_size=12)


def frames(times):
    return Spectra(Grid([254]), np.zeros((len(times), 1), np.float32), np.array(sorted(times), np.int64))


@given(batches=st.lists(moments, max_size=3), labs=moments, events=moments, delay=st.integers(0, 5))
def test_inputs_come_by_time_and_at_one_moment_event_then_frame_then_lab(batches, labs, events, delay):
    order = []
    for time, content in in_arrival_order(
        interleave([frames(times) for times in batches]),
        [LabResult("cod", 1, "mg/L", time) for time in labs],
        [Event(time, EventKind.CLEANING) for time in events],
        delay,
    ):
        if isinstance(content, Spectra):
            order += [(frame, 1) for frame in content.times.tolist()]
        else:
            order.append((time, 0 if isinstance(content, Event) else 2))
    expected = [(time, 1) for times in batches for time in times]
    assert order == sorted(expected + [(time, 0) for time in events] + [(time + delay, 2) for time in labs])

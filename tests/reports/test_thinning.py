import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from streamproc.domain.times import DAY, HOUR, MINUTE
from streamproc.reports.thinning import BUCKETS, extremes, thin


def test_a_year_of_minutes_is_light_and_keeps_a_one_minute_peak_and_trough():
    times = np.arange(365 * 24 * 60) * MINUTE
    values = np.random.default_rng(0).normal(20, 1, times.size)
    values[123_457], values[400_001] = 90, -5
    trend = thin(times, values, values - 1, values + 2)
    assert trend.times.size <= 2 * BUCKETS + 2
    assert trend.times[trend.value.argmax()] == times[123_457]
    assert trend.times[trend.value.argmin()] == times[400_001]
    assert np.array_equal(trend.upper, trend.value + 2)


def test_a_short_series_is_left_as_it_is():
    times, values = np.arange(50) * HOUR, np.sin(np.arange(50.0))
    trend = thin(times, values)
    assert np.array_equal(trend.times, times)
    assert np.array_equal(trend.value, values)


def test_an_outage_breaks_the_line_at_its_true_ends():
    times = np.arange(100_000) * MINUTE
    times[60_000:] += 20 * DAY
    trend = thin(times, np.random.default_rng(0).normal(size=times.size))
    (gap,) = np.flatnonzero(np.isnan(trend.value))
    assert (trend.times[gap - 1], trend.times[gap + 1]) == (times[59_999], times[60_000])


def test_a_frame_without_a_value_breaks_the_line():
    trend = thin(np.arange(4) * HOUR, np.array([1, np.nan, 3, 4]))
    assert np.array_equal(trend.value, [1, np.nan, 3, 4], equal_nan=True)


def test_countless_tiny_gaps_do_not_make_the_series_heavy():
    values = np.random.default_rng(0).normal(size=200_000)
    values[::3] = np.nan
    assert thin(np.arange(values.size) * MINUTE, values).times.size <= 2 * BUCKETS + 2


@given(
    st.lists(st.tuples(st.integers(1, 10**9), st.floats(-1e6, 1e6) | st.just(np.nan)), max_size=200),
    st.integers(1, 12),
)
def test_thinning_keeps_real_readings_in_order_with_both_extremes(rows, buckets):
    times = np.cumsum([step for step, _ in rows], dtype=np.int64)
    values = np.array([value for _, value in rows])
    trend = thin(times, values, buckets=buckets)
    drawn = np.isfinite(trend.value)
    assert extremes(times, values, buckets).size <= 2 * buckets + 2
    assert np.all(np.diff(trend.times[drawn]) > 0)
    assert np.array_equal(values[np.searchsorted(times, trend.times[drawn])], trend.value[drawn])
    for extreme in (np.fmin, np.fmax):
        assert np.array_equal(
            extreme.reduce(trend.value, initial=np.nan),
            extreme.reduce(values, initial=np.nan),
            equal_nan=True,
        )

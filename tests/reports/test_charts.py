import json

import numpy as np

from streamproc.domain.times import HOUR
from streamproc.reports.charts import MAX_POINTS, Chart, agreement
from streamproc.reports.thinning import thin


def test_a_band_is_one_closed_shape_for_each_stretch_with_values():
    value = np.array([1, 2, np.nan, 4, 5])
    chart = Chart(time=True).trend(thin(np.arange(5) * HOUR, value, value - 1, value + 1), "cod", band="90%")
    assert chart.data[0]["y"] == [2, 3, 1, 0, None, 5, 6, 4, 3, None]


def test_a_reading_between_two_gaps_is_still_drawn():
    chart = Chart(time=True).trend(thin(np.arange(5) * HOUR, np.array([1, np.nan, 7, np.nan, 2])), "cod")
    assert chart.data[-1]["mode"] == "markers"
    assert 7 in chart.data[-1]["y"]


def test_values_that_json_lacks_become_gaps():
    figure = Chart().line([1, 2, 3], [np.nan, np.inf, 1e-30]).figure()
    assert json.loads(json.dumps(figure, allow_nan=False))["data"][0]["y"] == [None, None, 1e-30]


def test_a_crowded_scatter_keeps_its_worst_error():
    truth = np.linspace(0, 10, 100_000)
    estimate = truth.copy()
    estimate[54_321] = 99
    drawn = agreement(truth, estimate, "true", "reading").data[-1]["y"]
    assert len(drawn) <= MAX_POINTS
    assert 99 in drawn

"""The scree plot: how much of the variance each principal component explains."""

import numpy as np

from streamproc.domain.arrays import Floats
from streamproc.reports.charts import ORANGE, Chart

SHOWN = 12


def scree(explained: Floats, kept: int, height: int = 320) -> Chart:
    """`explained` holds each component's share. The first `kept` are in colour."""
    percent = 100 * explained[:SHOWN]
    places = np.arange(percent.size)
    chart = Chart("principal component", "% of the variance", height=height)
    chart.bars([str(place + 1) for place in places], percent, "each", chosen=kept)
    chart.line(places, percent.cumsum(), "in all", ORANGE, hoverinfo="skip")
    chart.y_axis["range"] = [0, 104]
    return chart.points(places, percent.cumsum(), "", ORANGE, hoverinfo="y")

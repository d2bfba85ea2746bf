"""Charts in one style, as the plain JSON that plotly.js draws.

plotly reads labels as markup, with links, and `%{...}` as a field. Every text therefore enters a chart
through a method here, which escapes it; the `style` keywords are for our own constants only.
"""

import html
import textwrap
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from streamproc.domain.arrays import Floats
from streamproc.reports.thinning import Trend

# Told apart with any common colour blindness (after Okabe and Ito).
BLUE, ORANGE, GREEN, PURPLE, RED, SKY = "#0b6fb0", "#e08a00", "#00916a", "#b5609a", "#cf4520", "#56b4e9"
INK, GREY, RULE = "#1b2733", "#7d8b99", "#e8edf2"
PALETTE = (BLUE, ORANGE, GREEN, PURPLE, RED, SKY)
FONT = 'system-ui, -apple-system, "Segoe UI", Roboto, "Liberation Sans", sans-serif'
MAX_POINTS = 3_000  # in an agreement chart
_SCREE_COMPONENTS = 12


def label(text: str) -> str:
    """Text that plotly shows letter for letter."""
    return html.escape(text, quote=False).replace("%", "&#37;")


def tint(colour: str, opacity: float) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{opacity})"


class Chart:
    """One pair of axes. With `time`, x values are microseconds and are shown in UTC."""

    def __init__(
        self, x_title: str = "", y_title: str = "", *, time: bool = False, height: int = 320
    ) -> None:
        self.time = time
        self.height = height
        self.data: list[dict[str, Any]] = []
        self.x_axis = _axis(x_title) | ({"type": "date", "hoverformat": "%Y-%m-%d %H:%M"} if time else {})
        self.y_axis = _axis(y_title)
        self.layout: dict[str, Any] = {"shapes": [], "annotations": []}

    def line(
        self, x: ArrayLike, y: ArrayLike, name: str = "", colour: str = BLUE, width: float = 1.8, **style: Any
    ) -> Self:
        dash, shape = style.pop("dash", "solid"), style.pop("shape", "linear")
        line = {"color": colour, "width": width, "dash": dash, "shape": shape}
        return self._add(x, y, name, mode="lines", line=line, **style)

    def points(
        self,
        x: ArrayLike,
        y: ArrayLike,
        name: str = "",
        colour: str = BLUE,
        *,
        notes: Sequence[str] | None = None,
        captions: Sequence[str] | None = None,
        symbol: str = "circle",
        size: float = 7,
        **style: Any,
    ) -> Self:
        """Markers, with `notes` shown on hovering and `captions` always."""
        if not np.size(y):
            return self
        outline = {"color": "white", "width": 0.7 if size >= 6 else 0}
        marker = {"color": colour, "size": size, "symbol": symbol, "line": outline}
        if notes is not None:
            style["hovertext"] = ["<br>".join(map(label, textwrap.wrap(note, 60))) for note in notes]
        if captions is not None:
            style |= {"text": [label(caption) for caption in captions], "textposition": "top center"}
            style |= {"textfont": {"size": 11, "color": colour}, "cliponaxis": False}
        return self._add(x, y, name, mode="markers+text" if captions else "markers", marker=marker, **style)

    def trend(self, trend: Trend, name: str, colour: str = BLUE, band: str = "") -> Self:
        """A thinned series; `band` names its interval, which is drawn only then."""
        # Padded with breaks, the edges of the valid stretches come in pairs.
        edges = np.flatnonzero(np.diff(np.isfinite(trend.value), prepend=False, append=False)).reshape(-1, 2)
        if band and edges.size:
            times, heights = [], []
            for start, end in edges:
                span = trend.times[start:end]
                times += [span, span[::-1], span[:1]]
                heights += [trend.upper[start:end], trend.lower[start:end][::-1], np.array([np.nan])]
            fill = {"fill": "toself", "fillcolor": tint(colour, 0.17), "hoverinfo": "skip"}
            self.line(np.concatenate(times), np.concatenate(heights), band, colour, 0, **fill)
        self.line(trend.times, trend.value, name, colour, 1.4)
        alone = edges[edges[:, 1] - edges[:, 0] == 1, 0]  # a line needs two points
        return self.points(trend.times[alone], trend.value[alone], "", colour, size=3)

    def curves(self, x: Floats, rows: Floats, name: str = "", colour: str = BLUE) -> Self:
        """Many lines over the same x, as one trace."""
        heights = np.column_stack([rows, np.full(len(rows), np.nan)]).ravel()
        across = np.tile(np.append(x, np.nan), len(rows))
        return self.line(across, heights, name, tint(colour, 0.6), 1, hoverinfo="x+y")

    def bars(
        self, names: Sequence[str], heights: ArrayLike, name: str = "", across: bool = False, chosen: int = 1
    ) -> Self:
        """A bar for each name at 0, 1, 2 and so on, the first `chosen` in colour. `across` lays them flat."""
        colour = [BLUE if place < chosen else "#b4c0cb" for place in range(len(names))]
        places = np.arange(len(names))
        ticks = ["<br>".join(map(label, textwrap.wrap(text, 24))) for text in names]
        axis = self.y_axis if across else self.x_axis
        axis |= {"tickvals": places.tolist(), "ticktext": ticks, "showgrid": False}
        style = {"type": "bar", "marker": {"color": colour}, "hoverinfo": "x+name" if across else "y+name"}
        if across:
            axis["autorange"] = "reversed"
            return self._add(heights, places, name, orientation="h", **style)
        return self._add(places, heights, name, **style)

    def level(self, y: float) -> Self:
        """A dashed line across the chart."""
        shape = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": y, "y1": y}
        self.layout["shapes"].append(shape | {"line": {"color": GREY, "width": 1, "dash": "dash"}})
        return self

    def mark(self, x: float, colour: str = GREY) -> Self:
        """A dotted line up the chart."""
        (at,) = self._x([x])
        shape = {"type": "line", "yref": "paper", "y0": 0, "y1": 1, "x0": at, "x1": at, "layer": "below"}
        self.layout["shapes"].append(shape | {"line": {"color": colour, "width": 1.2, "dash": "dot"}})
        return self

    def shade(self, start: float, end: float) -> Self:
        """A tinted stretch of the x axis."""
        x0, x1 = self._x([start, end])
        shape = {"type": "rect", "yref": "paper", "y0": 0, "y1": 1, "x0": x0, "x1": x1, "layer": "below"}
        self.layout["shapes"].append(shape | {"fillcolor": tint(GREY, 0.13), "line": {"width": 0}})
        return self

    def arrow(self, x: float, y: float, text: str, text_y: float, colour: str = RED) -> Self:
        """An arrow from the origin, named beside its tip at the height `text_y`."""
        tip = {"x": float(x), "y": float(y)}
        shaft = {"ax": 0, "ay": 0, "axref": "x", "ayref": "y", "arrowcolor": colour, "arrowwidth": 1.5}
        side = {"xanchor": "left" if x >= 0 else "right", "showarrow": False, "bgcolor": tint("#ffffff", 0.7)}
        self.layout["annotations"] += [
            tip | shaft | {"text": "", "arrowhead": 2},
            tip | side | {"y": float(text_y), "text": label(text), "font": {"size": 12, "color": colour}},
        ]
        return self

    def span(self, start: float, end: float) -> Self:
        """Fix the x range, and the left margin with it, so that stacked charts line up."""
        self.x_axis["range"] = self._x([start, end])
        self.x_axis["automargin"] = False
        self.layout["margin"] = {"l": 64, "r": 12, "t": 34, "b": 38}
        return self

    def figure(self) -> dict[str, Any]:
        """The `data` and `layout` arguments of `Plotly.newPlot`."""
        layout = {
            "height": self.height,
            "font": {"family": FONT, "size": 12, "color": INK},
            "paper_bgcolor": "white",
            "plot_bgcolor": "white",
            "margin": {"l": 8, "r": 12, "t": 28, "b": 8},
            "showlegend": any(trace["showlegend"] for trace in self.data),
            "legend": {"orientation": "h", "x": 0, "y": 1.01, "yanchor": "bottom", "maxheight": 0.22},
            "hovermode": "closest",
            "hoverlabel": {"bgcolor": "white", "font": {"color": INK}, "namelength": -1, "align": "left"},
            "xaxis": self.x_axis,
            "yaxis": self.y_axis,
        }
        return {"data": self.data, "layout": layout | self.layout}

    def _add(self, x: ArrayLike, y: ArrayLike, name: str, **style: Any) -> Self:
        trace = {"x": self._x(x), "y": _numbers(y), "name": label(name), "showlegend": bool(name)}
        self.data.append(trace | style)
        return self

    def _x(self, values: ArrayLike) -> list[Any]:
        """Give times as text, because plotly would shift numbers into the browser's time zone."""
        if not self.time:
            return _numbers(values)
        moments = np.asarray(values, dtype=np.int64).astype("datetime64[us]")
        return list(np.datetime_as_string(moments, unit="s").tolist())


def _axis(title: str) -> dict[str, Any]:
    return {
        "title": {"text": label(title), "standoff": 8, "font": {"size": 12, "color": "#52616f"}},
        "automargin": True,
        "ticklabelstandoff": 4,
        "gridcolor": RULE,
        "linecolor": "#c5ced6",
        "zeroline": False,
        "hoverformat": ".4~g",
        "exponentformat": "power",
    }


def _numbers(values: ArrayLike) -> list[float | None]:
    """Round to six digits, which is more than a screen shows. NaN becomes None, because JSON has no NaN."""
    numbers = np.asarray(values, dtype=np.float64)
    finite = np.isfinite(numbers).tolist()
    return [float(f"{n:.6g}") if ok else None for n, ok in zip(numbers.tolist(), finite, strict=True)]


def agreement(
    reference: Floats, estimate: Floats, x_title: str, y_title: str, names: Sequence[str] | None = None
) -> Chart:
    """Plot estimates against references. Of very many points, an even sample and the worst errors are drawn."""
    chart = Chart(x_title, y_title, height=340)
    rows = np.flatnonzero(np.isfinite(reference) & np.isfinite(estimate))
    if not rows.size:
        return chart
    ends = [reference[rows].min(), reference[rows].max()]
    chart.line(ends, ends, "", GREY, 1, dash="dash", hoverinfo="skip")
    if rows.size > MAX_POINTS:
        worst = rows[np.argsort(np.abs(reference - estimate)[rows])[-MAX_POINTS // 100 :]]
        rows = np.union1d(worst, rows[np.linspace(0, rows.size - 1, MAX_POINTS - worst.size).astype(int)])
    notes = None if names is None else [names[row] for row in rows.tolist()]
    size = 8 if rows.size < 100 else 6 if rows.size < 600 else 4
    return chart.points(reference[rows], estimate[rows], "", BLUE, notes=notes, size=size, opacity=0.8)


def scree(explained: Floats, kept: int, height: int = 320) -> Chart:
    """Plot each principal component's share of the variance. The first `kept` are in colour."""
    percent = 100 * explained[:_SCREE_COMPONENTS]
    places = np.arange(percent.size)
    chart = Chart("principal component", "% of the variance", height=height)
    chart.bars([str(place + 1) for place in places], percent, "each", chosen=kept)
    chart.line(places, percent.cumsum(), "in all", ORANGE, hoverinfo="skip")
    chart.y_axis["range"] = [0, 104]
    return chart.points(places, percent.cumsum(), "", ORANGE, hoverinfo="y")

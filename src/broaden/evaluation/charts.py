"""Line charts and histograms as SVG that needs no script, font or style sheet."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from markupsafe import Markup

from broaden.evaluation.pages import render

COLOURS = ["#2563eb", "#d9480f", "#0b8a6a", "#9333ea", "#b7791f", "#db2777", "#0891b2", "#4d7c0f", "#7c2d12"]
PLAIN = "#64748b"
_LEFT, _RIGHT, _BOTTOM, _LEGEND_ROW = 58, 18, 44, 18


@dataclass(frozen=True)
class Series:
    label: str
    x: Any
    y: Any
    colour: str
    x_interval: Any = None  # points × (low, high)
    y_interval: Any = None
    style: str = "dots"  # or "line", "dashed", "area", "points"


@dataclass(frozen=True)
class Axis:
    label: str
    format: str = "{:g}"
    limits: tuple[float, float] | None = None  # marks past them are cut off
    ticks: Sequence[float] | None = None
    log: bool = False


def histogram(label: str, values: np.ndarray, edges: np.ndarray, colour: str) -> Series:
    """The share of `values` in each bin, as filled steps."""
    counts = np.histogram(values[~np.isnan(values)], edges)[0]
    shares = np.pad(np.repeat(counts / max(counts.sum(), 1), 2), 1)
    return Series(label, np.repeat(edges, 2), shares, colour, style="area")


def bin_edges(values: np.ndarray, bins: int = 36) -> np.ndarray:
    return np.histogram_bin_edges(values[~np.isnan(values)], bins)


def chart(title: str, series: list[Series], x: Axis, y: Axis, width: int = 480, height: int = 250) -> Markup:
    """`height` is that of the plot; the title and the legend come on top of it."""
    legend, top = _legend(series, width)
    across = _Scale(x, np.concatenate([one.x for one in series]), _LEFT, width - _RIGHT)
    visible = [np.asarray(one.y, float)[across.holds(one.x)] for one in series]
    if not x.limits:
        visible += [np.ravel(one.y_interval) for one in series if one.y_interval is not None]
    up = _Scale(y, np.concatenate(visible), top + height, top)
    marks = [_marks(one, across, up) for one in series]
    frame = {"left": _LEFT, "right": width - _RIGHT, "top": top, "bottom": top + height}
    size = {"width": width, "height": top + height + _BOTTOM}
    return Markup(
        render("chart.svg", title=title, legend=legend, marks=marks, x=across, y=up, **frame, **size)
    )


class _Scale:
    """Maps data to pixels, between round limits."""

    def __init__(self, axis: Axis, values: np.ndarray, start: float, stop: float) -> None:
        self.label, self._pixels = axis.label, (start, stop)
        self._warp = np.log if axis.log else np.asarray
        values = values[np.isfinite(values)]
        low, high = axis.limits or ((values.min(), values.max()) if len(values) else (0, 1))
        if high - low < 1e-9:
            low, high = low - 0.01, high + 0.01
        ticks = list(axis.ticks or _round_ticks(low, high))
        self._limits = axis.limits or (min(*ticks, low), max(*ticks, high))
        self.ticks = [(self(tick), axis.format.format(tick)) for tick in ticks if self.holds(tick)]

    def holds(self, values: Any) -> np.ndarray:
        values = np.asarray(values)
        return (values >= self._limits[0] - 1e-9) & (values <= self._limits[1] + 1e-9)

    def __call__(self, values: Any) -> Any:
        (low, high), (start, stop) = self._warp(self._limits), self._pixels
        return np.round(start + (self._warp(values) - low) / (high - low) * (stop - start), 1)


def _round_ticks(low: float, high: float) -> np.ndarray:
    power = 10 ** np.floor(np.log10((high - low) / 6))
    step = next(power * size for size in (1, 2, 5, 10) if (high - low) / (power * size) <= 6.5)
    return np.round(np.arange(np.floor(low / step + 1e-9), np.ceil(high / step - 1e-9) + 1) * step, 10) + 0.0


def _legend(series: list[Series], width: int) -> tuple[list[tuple[float, float, Series]], float]:
    """Where each label goes, and where the plot can start."""
    entries, across, down = [], 0.0, 36.0
    for one in series:
        room = 26 + 6.4 * len(one.label) + 5 * one.label.count("m")
        if across + room > width and across:
            across, down = 0, down + _LEGEND_ROW
        entries.append((round(across), down, one))
        across += room
    return [(left + 4, down, one) for left, down, one in entries], down + 16


def _marks(series: Series, across: _Scale, up: _Scale) -> dict[str, Any]:
    xs, ys = across(series.x), up(series.y)
    drawn = np.isfinite(xs) & np.isfinite(ys)
    whiskers = []
    if series.x_interval is not None:
        whiskers += [(low, y, high, y) for (low, high), y in zip(across(series.x_interval), ys, strict=True)]
    if series.y_interval is not None:
        whiskers += [(x, low, x, high) for (low, high), x in zip(up(series.y_interval), xs, strict=True)]
    return {
        "series": series,
        "points": list(zip(xs[drawn], ys[drawn], strict=True)),
        "whiskers": [whisker for whisker in whiskers if np.isfinite(whisker).all()],
    }

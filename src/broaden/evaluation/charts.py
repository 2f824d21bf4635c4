"""Line charts and histograms, drawn by Matplotlib as SVG that needs no script, font or style sheet."""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import matplotlib.style
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, MaxNLocator, NullLocator

COLOURS = ["#2563eb", "#d9480f", "#0b8a6a", "#9333ea", "#a16207", "#db2777", "#0891b2", "#4d7c0f"]
INK, PLAIN, FAINT = "#0f172a", "#64748b", "#cbd5e1"
_MARKERS = "os^DvPX<>"  # so that colour alone need not tell curves apart
_LINE_STYLES = {"dashed": "--", "points": "", "ring": ""}
_LEGEND_ROW = 16  # pixels
_STYLE = {
    "svg.fonttype": "none",  # text stays text
    "svg.hashsalt": "broaden",  # the same chart gives the same bytes
    "text.parse_math": False,
    "font.size": 11,
    "font.sans-serif": "DejaVu Sans",
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.color", "ytick.color"], "#475569"),
    **dict.fromkeys(["axes.edgecolor", "grid.color"], "#e2e8f0"),
    **dict.fromkeys(["xtick.major.size", "ytick.major.size"], 0),
    **dict.fromkeys(["axes.grid", "axes.axisbelow"], True),
    "xtick.major.pad": 6,
    "axes.formatter.useoffset": False,
}


@dataclass(frozen=True)
class Series:
    label: str
    x: Any
    y: Any
    colour: str
    x_interval: Any = None  # points × (low, high)
    y_interval: Any = None
    style: str = "dots"  # or "line", "dashed", "area", "points", "ring"
    marked: int | None = None  # how many of the points get a marker, where not all


@dataclass(frozen=True)
class Axis:
    label: str
    percent: bool = False
    limits: tuple[float, float] | None = None  # by default, wide enough for every point and interval
    ticks: Sequence[float] | None = None
    log: bool = False


def histogram(label: str, values: np.ndarray, edges: np.ndarray, colour: str) -> Series:
    """Return the share of `values` in each bin, as filled steps."""
    counts = np.histogram(values[~np.isnan(values)], edges)[0]
    shares = np.pad(np.repeat(counts / max(counts.sum(), 1), 2), 1)
    return Series(label, np.repeat(edges, 2), shares, colour, style="area")


def bin_edges(values: np.ndarray, bins: int) -> np.ndarray:
    """Return the edges of equal bins that hold all the values but NaN."""
    return np.histogram_bin_edges(values[~np.isnan(values)], bins)


def chart(
    title: str,
    series: list[Series],
    x: Axis,
    y: Axis,
    width: int = 480,
    height: int = 250,
    mark: tuple[str, float] | None = None,
) -> Markup:
    """Draw a chart as SVG. `height` is about that of the plot, and `mark` is a labelled vertical line."""
    labels = [one.label for one in series if one.label]
    columns = min(max(width // (42 + 6 * max(map(len, labels))), 1), len(labels))
    height += 76 + _LEGEND_ROW * -(-len(labels) // columns)
    with matplotlib.style.context(["default", _STYLE]):  # whatever the caller's own settings are
        figure = Figure((width / 72, height / 72), layout="constrained")
        figure.suptitle(title, x=0.01, ha="left", size=13, weight="bold", color=INK)
        axes = figure.subplots()
        _set_axis(axes, "x", x)
        _set_axis(axes, "y", y)
        for one, marker in zip(series, cycle(_MARKERS)):
            _draw(axes, one, marker, first=one is series[0])
        if mark:
            axes.axvline(mark[1], color=INK, linestyle=":", linewidth=1, gid="mark")
            axes.annotate(
                mark[0], (mark[1], 1), (0, 3), ("data", "axes fraction"), "offset points", ha="center"
            )
        figure.legend(
            loc="outside lower center", ncols=columns, frameon=False, columnspacing=1, borderpad=0.3
        )
        figure.savefig(
            out := io.StringIO(), format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
        )
    return _inline(out.getvalue(), title, width, height)


def _set_axis(axes: Axes, name: str, axis: Axis) -> None:
    if axis.log:
        axes.set(**{f"{name}scale": "log"})
    axes.set(**{f"{name}label": axis.label}, **({f"{name}lim": axis.limits} if axis.limits else {}))
    drawn = getattr(axes, f"{name}axis")
    drawn.set_minor_locator(NullLocator())
    drawn.set_major_locator(FixedLocator(axis.ticks) if axis.ticks else MaxNLocator(6, steps=[1, 2, 5, 10]))
    if axis.percent:
        drawn.set_major_formatter(lambda share, _: f"{round(100 * share, 8) + 0:g}%".replace("-", "−"))
    elif axis.ticks:
        drawn.set_major_formatter("{x:g}")


def _draw(axes: Axes, series: Series, marker: str, first: bool) -> None:
    look: dict[str, Any] = {"color": series.colour, "label": series.label, "gid": "series"}
    faint: dict[str, Any] = {"color": series.colour, "alpha": 0.35, "gid": "interval"}
    if series.x_interval is not None:
        axes.hlines(series.y, *np.transpose(series.x_interval), **faint)
    if series.y_interval is not None:
        axes.vlines(series.x, *np.transpose(series.y_interval), **faint)
    if series.style == "area":
        axes.fill(series.x, series.y, color=series.colour, alpha=0.2 if first else 0.05, linewidth=0)
    if series.style == "ring":
        look |= {"marker": "o", "markersize": 12, "fillstyle": "none", "markeredgewidth": 2}
    elif size := {"dots": 4, "points": 7}.get(series.style):
        look |= {"marker": marker, "markersize": size, "markevery": slice(series.marked)}
    look |= {"zorder": 1.9} if series.colour == FAINT else {}
    axes.plot(series.x, series.y, linestyle=_LINE_STYLES.get(series.style, "-"), **look)


def _inline(svg: str, title: str, width: int, height: int) -> Markup:
    """Fit an SVG file for a page: give it a name and the page's font, and turn group ids into classes."""
    body = svg[svg.index(">", svg.index("<svg")) + 1 :]
    body = body.replace('<g id="', '<g class="').replace("'DejaVu Sans'", "system-ui")
    start = Markup(
        '<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink" class="chart" '
        'viewBox="0 0 {0} {1}" width="{0}" height="{1}" role="img" aria-label="{2}">'
    )
    return start.format(width, height, title) + Markup(re.sub(r">\n\s*<", "><", body))

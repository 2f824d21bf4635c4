"""The HTML report of an evaluation. Templates escape every value, so users' text stays text."""

from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup

from broaden import metrics
from broaden.evaluation import wording
from broaden.evaluation.charts import COLOURS, FAINT, INK, PLAIN, Axis, Series, bin_edges, chart, histogram
from broaden.evaluation.choice import usual_goals
from broaden.evaluation.experiment import PROTOCOLS
from broaden.evaluation.judge import never_shown
from broaden.evaluation.measures import METRICS
from broaden.evaluation.recommendation import Outcome
from broaden.evaluation.sweep import Sweep
from broaden.evaluation.tables import Row
from broaden.io.atomic import atomic
from broaden.options import Path as AnyPath

_EXAMPLES = {"a typical change": 0.5, "a small change": 0.1, "a large change": 0.9}
_NAMED = 8  # items or providers in a table
_SIZE = 340, 170
_COLOURED = 5  # curves in a chart; the others are grey
_DRAWN = {
    "variety": ("seen_sameness", "interests_covered", "near_duplicates"),
    "reach": ("items_taken", "items_shown"),
}
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("broaden.evaluation"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["shown"] = wording.shown
_TEMPLATES.globals.update(
    between=wording.between, percent=wording.percent, dials_in_words=wording.dials_in_words
)


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(values)


def write_text(path: AnyPath, text: str) -> None:
    with atomic(Path(path)) as temporary:
        temporary.write_text(text, encoding="utf-8")


def write_report(outcome: Outcome, sweep: Sweep, path: AnyPath, **values: Any) -> None:
    """Write one page that works offline. Its settings are all measured on the test data, as `sweep` is."""
    (plain, after), providers = outcome.lists, outcome.providers
    added = ((after >= 0) & ~_holds(plain, after)).sum(axis=1)
    points: list[Row] = [point | {"verdict": outcome.verdict(point)} for point in sweep.points]
    sought = usual_goals(outcome.about["reach_by"]) | outcome.choice.goals
    swept = {dial: name for dial, name in sought.items() if any(point[dial] for point in points)}
    drawn = {
        dial: [k for k in dict.fromkeys([name, *_DRAWN[dial]]) if points[0].get(k, 0) > 0][:3]
        for dial, name in swept.items()
    }
    end = max(0.1, 2.5 * outcome.choice.budget)  # the far ends of the dials would flatten everything else
    page = render(
        "evaluation.html",
        **values,
        METRICS=METRICS,
        protocol=PROTOCOLS[outcome.about["protocol"]],
        plain=points[0],
        changed=float((added > 0).mean()),
        swapped=float(added.mean()),
        examples=_examples(outcome, added),
        user_changes=_user_changes(outcome, sought["variety"]),
        most_shown=_most_shown(outcome),
        gainers=[row for row in providers if row["gain"] > 0][:_NAMED],
        losers=[row for row in providers[::-1] if row["gain"] < 0][:_NAMED],
        never_shown=never_shown(providers),
        compared=[name for names in drawn.values() for name in names[:2]],
        alternatives=[points[k] | {"keywords": sweep.keywords[k]} for k in _alternatives(sweep, outcome)],
        at_losses=sweep.at_losses(outcome.choice.budget),
        largest_loss=end,
        trade_offs={
            dial: [_trade_off(sweep, outcome, dial, k, end) for k in names] for dial, names in drawn.items()
        },
        sameness_chart=_sameness_by_user(outcome) if points[0]["seen_sameness"] > 0 else None,
        exposure_chart=_exposure_curve(outcome),
    )
    write_text(path, page)


def _holds(lists: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Mark which of each row's `items` are in the same row of `lists`."""
    rows = np.arange(len(lists), dtype=np.int64)[:, None] << 32
    return np.isin(rows + items, rows + lists)


def _names(outcome: Outcome, codes: np.ndarray) -> list[str]:
    data = outcome.study.data
    titles = data.catalogue.titles(codes) or [""] * len(codes)
    return [title or f"item {item}" for title, item in zip(titles, data.items.texts(codes), strict=True)]


def _examples(outcome: Outcome, added: np.ndarray) -> list[Row]:
    """Return lists that changed, picked by how much and never by what they gained."""
    split, changed = outcome.test.split, np.flatnonzero(added)
    changed = changed[np.argsort(added[changed], kind="stable")]
    examples: dict[int, Row] = {}
    for kind, share in _EXAMPLES.items() if len(changed) else ():
        row = changed[[int(share * len(changed))]]
        (plain, after), liked = outcome.lists[:, row[0]], split.relevant.take(row).columns
        lists = _entries(outcome, plain, after, liked), _entries(outcome, after, plain, liked)
        examples.setdefault(added[row[0]], {"kind": kind, "user": split.ids.texts(row)[0], "lists": lists})
    return list(examples.values())


def _entries(outcome: Outcome, codes: np.ndarray, other: np.ndarray, liked: np.ndarray) -> list[Row]:
    """Describe a list's items, and mark those that the other list lacks and those that were hits."""
    codes, catalogue = codes[codes >= 0], outcome.study.data.catalogue
    categories = [""] * len(codes)
    if catalogue.has_categories:
        labels, members = catalogue.groups()
        categories = [", ".join(labels[k] for k in members.take(code[None]).columns[:4]) for code in codes]
    return [
        {"name": name, "categories": own, "swapped": code not in other, "liked": code in liked}
        for code, name, own in zip(codes, _names(outcome, codes), categories, strict=True)
    ]


def _user_changes(outcome: Outcome, sought: str) -> dict[str, metrics.Comparison]:
    """Return how many users gain and lose by each figure that they have."""
    figures = {outcome.about["measure"].capitalize(): ("accuracy", 1)}
    figures |= {METRICS[k].title(k): (k, METRICS[k].sign) for k in (sought, "interests_covered")}
    changes = {
        label: metrics.compare(*(sign * tally.per_user[name] for tally in outcome.tallies))
        for label, (name, sign) in figures.items()
    }
    return {label: change for label, change in changes.items() if not np.isnan(change.gained)}


def _most_shown(outcome: Outcome) -> list[tuple[str, np.ndarray]]:
    """Return the items that the plain lists show most, and the share of lists with them before and after."""
    shown = np.stack([tally.exposure.shown for tally in outcome.tallies])
    top = np.argsort(-shown[0], kind="stable")[:_NAMED]
    return list(zip(_names(outcome, top), shown[:, top].T / len(outcome.lists[0]), strict=True))


def _alternatives(sweep: Sweep, outcome: Outcome) -> list[int]:
    """Return the recommended setting, and each method's furthest step within the budget, or its first."""
    losses, best = sweep.figures["loss"][:, 0], sweep.keywords.index(outcome.keywords)
    found = [best] if best else []
    for _, *steps in sweep.curves.values():
        within = [step for step in steps if losses[step] <= outcome.choice.budget]
        furthest = max(within, default=steps[0])
        found.append(min(best + 1, steps[-1]) if furthest == best else furthest)
    return list(dict.fromkeys(found))


def _trade_off(sweep: Sweep, outcome: Outcome, dial: str, name: str, end: float) -> Markup:
    """Draw a figure against the accuracy lost, for the methods that turn one dial."""
    metric, budget, series = METRICS[name], outcome.choice.budget, []
    curves = {k: steps for k, steps in sweep.curves.items() if sweep.points[steps[1]][dial]}
    # Each dial has its own colours, and the curve that turns both has the first.
    palette = iter(COLOURS[1:5] + COLOURS[7:8] if dial == "variety" else COLOURS[5:])
    for place, method in enumerate(sorted(curves, key=lambda method: "+" not in method)):
        x, y = (sweep.figures[k][curves[method], 0].astype(float) for k in ("loss", name))
        kept = int(np.argmax(np.append(x, np.inf) > end))
        if kept < len(x):  # the line ends at the edge, on its way to the next step
            y[kept], x[kept] = np.interp(end, x[kept - 1 : kept + 1], y[kept - 1 : kept + 1]), end
        x, y = x[: kept + 1], y[: kept + 1]
        if place < _COLOURED:
            series.append(Series(method, x, y, COLOURS[0] if "+" in method else next(palette), marked=kept))
        else:
            series.append(Series("other methods" if place == _COLOURED else "", x, y, FAINT, style="line"))
    point = sweep.points[sweep.keywords.index(outcome.keywords)]
    across = np.clip([[point["loss_low"], point["loss_high"]]], -end, end)
    upward = [[point[f"{name}_low"], point[f"{name}_high"]]] if f"{name}_low" in point else None
    series.append(Series("recommended", [point["loss"]], [point[name]], INK, across, upward, "ring"))
    title = metric.title(name) + (" (lower is better)" if metric.sign < 0 else "")
    axes = Axis(f"{outcome.about['measure']} lost", percent=True), Axis("", percent=metric.spec.endswith("%"))
    return chart(title, series, *axes, *_SIZE, mark=(f"{wording.percent(budget, trim=True)} budget", budget))


def _sameness_by_user(outcome: Outcome) -> Markup:
    values = np.stack([tally.per_user["seen_sameness"] for tally in outcome.tallies])
    edges = bin_edges(values, 24)
    series = [
        histogram("plain", values[0], edges, PLAIN),
        histogram("recommended", values[1], edges, COLOURS[0]),
    ]
    axes = Axis("seen sameness of a list"), Axis("share of lists", percent=True)
    return chart("Seen sameness, list by list", series, *axes, *_SIZE)


def _exposure_curve(outcome: Outcome) -> Markup:
    """Draw the most shown items' share of the slots. The scale is logarithmic, since so few are shown."""
    (plain, after), taken = (
        (tally.exposure.shown for tally in outcome.tallies),
        outcome.study.judge.audience[0],
    )
    series = [
        Series("recommended", *_top_shares(after), COLOURS[0], style="line"),
        Series("plain", *_top_shares(plain), PLAIN, style="dashed"),
    ]
    if taken.any():
        series.append(Series("what users took", *_top_shares(taken), COLOURS[1], style="line"))
    x = Axis(
        "number of items, most shown first", ticks=[10**k for k in range(len(str(len(plain))))], log=True
    )
    y = Axis("their share of the slots", percent=True, limits=(0, 1.02))
    return chart("How few items take the slots", series, x, y, *_SIZE)


def _top_shares(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return growing numbers of the most shown items, and their share of the slots."""
    items = np.unique(np.geomspace(1, len(counts), 80).round().astype(int))
    return items, np.cumsum(np.sort(counts)[::-1])[items - 1] / max(counts.sum(), 1)

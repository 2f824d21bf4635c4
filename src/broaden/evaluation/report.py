"""The HTML report of an evaluation: what to ship, what it costs, and the evidence."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from broaden import metrics
from broaden.evaluation import report_charts
from broaden.evaluation.decision import Decision
from broaden.evaluation.exposure import never_shown
from broaden.evaluation.pages import render, write_text
from broaden.evaluation.protocols import PROTOCOLS
from broaden.evaluation.tables import Row
from broaden.metrics.slots import ratio

_EXAMPLES = {"a typical change": 0.5, "a small change": 0.1, "a large change": 0.9}
_NAMED = 8  # items or providers in a table


@dataclass(frozen=True)
class _Entry:
    name: str
    categories: str
    swapped: bool  # whether the other list lacks it
    liked: bool


def write_report(result: Decision, path: str | Path) -> None:
    """Write the evaluation as one HTML page that works offline."""
    advice, best = result.recommendation, result.choice.setting
    plain, after = result.folds[0].lists[[0, best]]
    added = ((after >= 0) & ~_holds(plain, after)).sum(axis=1)
    page = render(
        "evaluation.html",
        about=result.about,
        name=Path(result.about["input"]).name or result.about["input"],
        result=result,
        advice=advice,
        figures=advice.rows,
        protocol=PROTOCOLS[result.about["protocol"]],
        plain=result.points[0],
        point=result.points[best],
        changed=float((added > 0).mean()),
        swapped=float(added.mean()),
        examples=_examples(result, added),
        user_changes=_user_changes(result),
        most_shown=_most_shown(result),
        gainers=[row for row in result.providers if row["gain"] > 0][:_NAMED],
        losers=[row for row in result.providers[::-1] if row["gain"] < 0][:_NAMED],
        never_shown=never_shown(result.providers),
        alternatives=_alternatives(result),
        charts=report_charts,
    )
    write_text(path, page)


def _holds(lists: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Mark which of each row's `items` are in the same row of `lists`."""
    rows = np.arange(len(lists), dtype=np.int64)[:, None] << 32
    return np.isin(rows + items, rows + lists)


def _names(result: Decision, codes: np.ndarray) -> list[str]:
    ids = result.data.items.texts(codes)
    titles = result.data.catalogue.titles(codes) or [""] * len(ids)
    return [title or f"item {item}" for title, item in zip(titles, ids, strict=True)]


def _examples(result: Decision, added: np.ndarray) -> list[Row]:
    """Return lists that changed, picked by how much and never by what they gained."""
    fold, changed = result.folds[0], np.flatnonzero(added)
    if not len(changed):
        return []
    changed = changed[np.argsort(added[changed], kind="stable")]
    examples: dict[int, Row] = {}
    for kind, share in _EXAMPLES.items():
        row = changed[int(share * len(changed))]
        user, (plain, after) = fold.users[row : row + 1], fold.lists[[0, result.choice.setting], row]
        liked = fold.split.relevant.take(user).columns
        lists = _entries(result, plain, after, liked), _entries(result, after, plain, liked)
        examples.setdefault(added[row], {"kind": kind, "user": fold.split.ids.texts(user)[0], "lists": lists})
    return list(examples.values())


def _entries(result: Decision, codes: np.ndarray, other: np.ndarray, liked: np.ndarray) -> list[_Entry]:
    codes, catalogue = codes[codes >= 0], result.data.catalogue
    categories = [""] * len(codes)
    if catalogue.has_categories:
        labels, members = catalogue.groups()
        categories = [", ".join(labels[k] for k in members.take(code[None]).columns[:4]) for code in codes]
    marks = (~np.isin(codes, other)).tolist(), np.isin(codes, liked).tolist()
    return [_Entry(*entry) for entry in zip(_names(result, codes), categories, *marks, strict=True)]


def _user_changes(result: Decision) -> dict[str, metrics.Comparison]:
    """Return how many users gain and lose by each figure that they have."""
    best, signs = result.choice.setting, {"accuracy": 1, "interests_covered": 1, "sameness": -1}
    changes = {
        name: metrics.compare(*(sign * result.values[name][[0, best]])) for name, sign in signs.items()
    }
    return {name: change for name, change in changes.items() if not np.isnan(change.gained)}


def _most_shown(result: Decision) -> list[tuple[str, np.ndarray]]:
    """Return the items that the plain lists show most, and the share of lists with them before and after."""
    fold = result.folds[0]
    top = np.argsort(-fold.counts[0], kind="stable")[:_NAMED]
    shares = fold.counts[[0, result.choice.setting]][:, top] / len(fold.users)
    return list(zip(_names(result, top), shares.T, strict=True))


def _alternatives(result: Decision) -> list[dict[str, Any]]:
    """Return each method's step, priced on the same users as the recommended one, which comes first."""
    figures, plain, rows = result.among(result.choice.untouched), result.points[0], []
    for setting in sorted(result.choice.by_curve, key=lambda setting: setting != result.choice.setting):
        point = result.points[setting]
        changes = {k: metrics.Estimate.of(ratio(one[setting], one[0]) - 1) for k, one in figures.items()}
        spread = ratio(point[result.evenness], plain[result.evenness]) - 1
        rows.append(point | {"setting": setting, "changes": changes, "spread": spread})
    return rows

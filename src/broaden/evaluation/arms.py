"""`audit` of an event store: how each arm's lists fared with real users."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from broaden import metrics
from broaden._numeric.progress import notes
from broaden.data.reading import only_reading
from broaden.errors import InputError
from broaden.evaluation.arm_tallies import RATES, ArmTally, ImpressionMeasurer, users_by_arm
from broaden.evaluation.tables import Row, with_interval, without_nan
from broaden.io.interactions import read_dataset
from broaden.metrics.intervals import RESAMPLES, resampled_ratio
from broaden.metrics.slots import ratio
from broaden.store import open_store

NO_ARM = "(no arm)"
_FEWEST_USERS = 10  # for an interval


def audit_store(
    store: Any,
    history: Any,
    items: Any = None,
    vectors: Any = None,
    control: str | None = None,
    conversion: str | Iterable[str] | None = None,
    **options: Any,
) -> Row:
    """Return the figures of all lists, and under `arms` each arm's, with its change from `control`."""
    data = read_dataset(history, items, vectors, only_reading("audit", options))
    with open_store(store) as opened:
        from broaden.store.impressions import ImpressionLog  # needs the serve extra

        log = ImpressionLog(opened)
        if log.last is None:
            raise InputError(f"the event store {opened.name} has no impressions yet")
        users = users_by_arm(log)
        names = sorted(name for name in users if name is not None)
        if control is None:
            control = next((name for name in ("control", "plain", *names) if name in names), None)
        elif control not in names:
            raise InputError(f"there is no arm {control!r}; the store has {', '.join(names) or 'none'}")
        fewest = min((len(users[name]) for name in names), default=0)
        overall = ArmTally(np.unique(np.concatenate(list(users.values()))))
        arms = {name: ArmTally(own) for name, own in users.items()}
        matched: dict[str | None, ArmTally] = {name: ArmTally(users[name][:fewest]) for name in names}
        measurer = ImpressionMeasurer(data, conversion)
        for lists in map(measurer.measure, log.chunks()):
            overall.add(lists, np.ones(len(lists.users), bool))
            for name, tally in arms.items():
                tally.add(lists, lists.arms == name)
            for name, tally in matched.items():
                tally.add(lists, (lists.arms == name) & (lists.users <= tally.users[-1]))
    if overall.shown.any() and not overall.shown[:, : len(data.items)].any():
        raise InputError(
            "the store's lists and the history have no item in common; do they use the same ids?"
        )
    if (stray := log.n_events - measurer.credited) > 0:
        notes.warning(
            "events without the request id of a list that held their item, left out: %s", f"{stray:,}"
        )
    rows = []
    for name in names:
        row = {"arm": name} | _figures(arms[name])
        row |= {f"matched_{key}": value for key, value in _spread(matched[name]).items()}
        if name != control:
            base = _resampled(arms[control], 0)
            for rate, resampled in _resampled(arms[name], 1).items():
                row |= with_interval(f"{rate}_change", ratio(resampled, base[rate]) - 1)
        rows.append(row)
    if names and None in arms:
        rows.append({"arm": NO_ARM} | _figures(arms[None]))
    return without_nan(
        _figures(overall)
        | measurer.judge.likeness.about
        | {"items": measurer.n_items, "control": control, "arms": rows}
    )


def _resampled(tally: ArmTally, seed: int) -> dict[str, np.ndarray]:
    """Return each rate's mean over lists, then its bootstrap. Whole users are resampled.

    Arms hold different users, so their resamples are made independent by shuffling them with `seed`.
    """
    order = np.append(0, 1 + np.random.default_rng(seed).permutation(RESAMPLES))
    means = {}
    for name, sums in tally.sums.items():
        means[name] = resampled_ratio(*sums[:, : tally.n_users])[order]
        if tally.n_users < _FEWEST_USERS:
            means[name][1:] = np.nan
    return means


def _figures(tally: ArmTally) -> Row:
    clicks, conversions = (int(tally.sums[name][0].sum()) for name in RATES[:2])
    row: Row = {"users": tally.n_users, "lists": tally.n_lists, "clicks": clicks, "conversions": conversions}
    for name, resampled in _resampled(tally, 0).items():
        row |= with_interval(name, resampled)
    return row | _spread(tally)


def _spread(tally: ArmTally) -> Row:
    """Return coverage and evenness with jackknife intervals; a bootstrap would understate both."""
    by_group = tally.shown[: tally.n_users]
    total = by_group.sum(axis=0)
    row: Row = {}
    for name, measure in (("coverage", metrics.coverage), ("evenness", metrics.evenness)):
        value, without = measure(total), [measure(total - part) for part in by_group]
        variance = (len(by_group) - 1) * np.var(without) if tally.n_users >= _FEWEST_USERS else np.nan
        margin = 2.1 * np.sqrt(variance)
        low, high = np.clip([value - margin, value + margin], 0, 1).tolist()
        row |= {name: value, f"{name}_low": low, f"{name}_high": high}
    return row

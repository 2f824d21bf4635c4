"""`audit` of an event store: how the lists fared with real users, and which arm of an experiment won."""

import math
from collections.abc import Iterable
from dataclasses import asdict
from datetime import UTC, datetime

import numpy as np

from broaden import metrics
from broaden._numeric.progress import notes
from broaden.errors import InputError
from broaden.evaluation.arm_tallies import RESPONSES, VARIETY, ArmTally, LogMeasurer, users_by_group
from broaden.evaluation.judge import Judge
from broaden.evaluation.sequential import Contrast, Rate, boundary, departs
from broaden.evaluation.tables import Row, without_nan
from broaden.evaluation.wording import percent
from broaden.metrics import Estimate
from broaden.store.experiments import LiveExperiment, read_experiments
from broaden.store.impressions import NO_ARM, ImpressionLog
from broaden.store.store import Store

_FEWEST_USERS = 10  # for an interval
_MOST_SHELVES = 50  # with the most users; each takes memory for the whole catalogue
_SHARES = *VARIETY, "coverage", "evenness"
_UNKNOWN = "not yet known"


def audit_store(
    store: Store,
    judge: Judge,
    experiment: int | None = None,
    control: str | None = None,
    conversion: str | Iterable[str] | None = None,
) -> Row:
    """Return an experiment's verdict, the figures of all the store's lists, and each arm's and shelf's."""
    recorded = {one.number: one for one in read_experiments(store)}
    if experiment is not None and experiment not in recorded:
        raise InputError(f"there is no experiment {experiment!r}; the store has {len(recorded)}")
    chosen = recorded.get(experiment or len(recorded))
    names = sorted(arm.name for arm in chosen.arms) if chosen else []
    if control is None:
        control = next((name for name in ("control", "plain", *names) if name in names), None)
    elif control not in names:
        raise InputError(f"there is no arm {control!r}; the experiment has {', '.join(names) or 'none'}")
    log, measurer = ImpressionLog(store, chosen), LogMeasurer(judge, conversion)
    overall, arms, matched, shelves = _tallies(log, measurer, names)
    if overall.shown.any() and not overall.shown[:, : len(judge.data.items)].any():
        raise InputError(
            "the store's lists and the history have no item in common; do they use the same ids?"
        )
    if (stray := log.n_events - measurer.credited) > 0:
        notes.warning(
            f"events that lack the request id of a list with their item, and count as no click: {stray:,}"
        )
    if measurer.unpriced:
        notes.warning(f"purchases of items with no value, which count as 0: {measurer.unpriced:,}")
    rows = {name: {"arm": name} | _figures(tally) for name, tally in arms.items()}
    for name, tally in matched.items():
        rows[name] |= {f"matched_{key}": value for key, value in _spread(tally).items()}
    verdict: Row = {}
    if chosen and control and len(names) > 1:
        # The nearest thing to money that was measured decides.
        goal = next(
            (one for one in measurer.totals[::-1] if any(rows[name][one] for name in names)), "events"
        )
        split_ok = _split_holds(chosen, log, {name: arms[name].n_users for name in names})
        verdict = _compared(rows, {name: arms[name] for name in names}, control, goal, split_ok)
    return without_nan(
        verdict
        | _figures(overall)
        | judge.likeness.about
        | {"items": measurer.n_items, "control": control, "arms": list(rows.values())}
        | {"shelves": [{"shelf": name} | _figures(tally) for name, tally in sorted(shelves.items())]}
        | {"experiment": chosen and chosen.number, "experiments": list(map(_described, recorded.values()))}
    )


def _tallies(
    log: ImpressionLog, measurer: LogMeasurer, names: list[str]
) -> tuple[ArmTally, dict[str, ArmTally], dict[str, ArmTally], dict[str, ArmTally]]:
    """Tally all lists, each arm, as many of each arm's users as the smallest has, and each shelf."""
    users = dict.fromkeys(names, np.empty(0, np.uint64)) | users_by_group(log.users())
    overall = ArmTally(np.unique(np.concatenate(list(users.values()))))
    arms = {name: ArmTally(users[name], measurer.totals) for name in names}
    fewest = min((len(users[name]) for name in names), default=0)
    matched = {name: ArmTally(users[name][:fewest]) for name in names if fewest}
    viewers = sorted(
        users_by_group(log.users(by_shelf=True)).items(), key=lambda pair: (-len(pair[1]), pair[0])
    )
    shelves = {name: ArmTally(own) for name, own in viewers[:_MOST_SHELVES]}
    for events in map(measurer.events, log.activity()):
        for name, tally in arms.items():
            tally.add_events(events, events.arms == name)
    if NO_ARM in users:
        arms[NO_ARM] = ArmTally(users[NO_ARM])
    for chunk in log.lists():
        lists, slots = measurer.lists(chunk)
        for name, tally in shelves.items():
            tally.add_lists(lists, slots, np.array([one.shelf == name for one in chunk]))
        overall.add_lists(lists, slots, np.ones(len(lists.users), bool))
        for name, tally in arms.items():
            tally.add_lists(lists, slots, lists.arms == name)
        for name, tally in matched.items():
            tally.add_lists(lists, slots, (lists.arms == name) & (lists.users <= tally.users[-1]))
    return overall, arms, matched, shelves


def _columns(name: str, estimate: Estimate, *tallies: ArmTally) -> Row:
    """Return a figure and its interval, once there are enough users. That of a share ends at 1."""
    enough = all(tally.n_users >= _FEWEST_USERS for tally in tallies)
    high = min(estimate.high, max(estimate.value, 1.0)) if name in _SHARES else estimate.high
    low, high = (estimate.low, high) if enough else (math.nan, math.nan)
    return {name: estimate.value, f"{name}_low": low, f"{name}_high": high}


def _figures(tally: ArmTally) -> Row:
    row: Row = {"users": tally.n_users, "lists": tally.n_lists}
    for name, sums in tally.sums.items():
        if (total := RESPONSES.get(name, name.removesuffix("_per_user"))) != name:
            row[total] = (float if total == "value" else int)(sums[0].sum())
        row |= _columns(name, Rate.of(sums).estimate(), tally)
    return row | _spread(tally)


def _spread(tally: ArmTally) -> Row:
    """Return coverage and evenness with jackknife intervals; a bootstrap would understate both."""
    by_group = tally.shown[: tally.n_users]
    total = by_group.sum(axis=0)
    row: Row = {}
    for name, measure in (("coverage", metrics.coverage), ("evenness", metrics.evenness)) * bool(total.any()):
        value = measure(total)
        variance = (len(by_group) - 1) * np.var([measure(total - part) for part in by_group])
        margin = float(boundary(variance / value**2) * np.sqrt(variance)) if value else 0.0
        row |= _columns(name, Estimate(value, max(value - margin, 0.0), value + margin), tally)
    return row


def _split_holds(experiment: LiveExperiment, log: ImpressionLog, users: dict[str, int]) -> bool:
    """Tell whether users fell by the shares. With none recorded, the first half must fall as all did."""
    shares, counts = experiment.shares or users, users if experiment.shares else log.early_users()
    expected = np.array([shares[name] for name in users if shares[name]])
    return not departs(
        np.array([counts.get(name, 0) for name in users if shares[name]]), expected / expected.sum()
    )


def _compared(
    rows: dict[str, Row], arms: dict[str, ArmTally], control: str, goal: str, split_ok: bool
) -> Row:
    """Add to each arm's row its changes from the control and its verdict, and return those of them all."""
    clauses, users, metric = [], sum(tally.n_users for tally in arms.values()), f"{goal}_per_user"
    for name in sorted(arms.keys() - {control}):
        row, pair = rows[name], (arms[control], arms[name])
        contrasts = {
            key: Contrast.of(sums, pair[1].sums[key], len(arms) - 1) for key, sums in pair[0].sums.items()
        }
        for key, contrast in contrasts.items():
            row |= _columns(f"{key}_change", contrast.change(), *pair)
        change, low, high = (row[f"{metric}_change{end}"] for end in ("", "_low", "_high"))
        verdict = "better" if low > 0 else "worse" if high < 0 else _UNKNOWN
        row |= {"verdict": verdict if split_ok else _UNKNOWN, "users_needed": None}
        figure = f"{goal} a user {change_in_words(change, low, high)}"
        if verdict != _UNKNOWN:
            clauses.append(f"{name} is {verdict} than {control}: {figure}")
        elif math.isnan(low) or not row[goal] + rows[control][goal]:
            clauses.append(f"it is {_UNKNOWN} whether {name} beats {control}: too few users or events so far")
        else:
            lift, times = contrasts[metric].growth_needed()
            row["users_needed"] = needed = math.ceil(float(f"{users * (times - 1):.2g}"))
            clauses.append(
                f"it is {_UNKNOWN} whether {name} beats {control}: {figure}, "
                f"and about {needed:,} more users would show a change of {percent(lift, trim=True)}"
            )
    if not split_ok:
        counts = ", ".join(f"{name} has {tally.n_users:,}" for name, tally in arms.items())
        clauses = [f"the winner is {_UNKNOWN}, since users did not fall by the arms' shares: {counts}"]
    sentence = "; ".join(clauses)
    opening = (
        sentence[0] if sentence.startswith(tuple(f"{name} is " for name in arms)) else sentence[0].upper()
    )
    return {"summary": f"{opening}{sentence[1:]}.", "decided_by": metric, "split_ok": split_ok}


def change_in_words(change: float | None, low: float | None, high: float | None) -> str:
    """Print a change with its interval, which has no upper end while the control has nothing."""
    value = percent(change, signed=True)
    if low is None or math.isnan(low):
        return value
    if high is None or math.isnan(high):
        return value if low == -1 else f"{percent(low, signed=True)} or more"
    return f"{value} ({percent(low, signed=True)} to {percent(high, signed=True)})"


def _described(experiment: LiveExperiment) -> Row:
    times = {"started": experiment.started, "ended": experiment.ended}
    return {"number": experiment.number, "arms": list(map(asdict, experiment.arms))} | {
        name: time and datetime.fromtimestamp(time, UTC).isoformat(timespec="seconds")
        for name, time in times.items()
    }

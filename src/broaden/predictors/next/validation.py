"""Cuts a log's recent past into folds, turns them into examples, and judges what was learned from those."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from broaden._numeric.compute import parallel
from broaden._numeric.progress import notes
from broaden._numeric.scores import UNSCORED, Scores
from broaden._numeric.sparse import Sparse, row_numbers
from broaden._numeric.top_k import discounts, top
from broaden.data.clock import Clock
from broaden.data.dataset import Dataset
from broaden.data.events import merged
from broaden.data.histories import JUST_NOW, Histories
from broaden.data.trend import Trend
from broaden.predictors.base import Predictor
from broaden.predictors.learned import Examples
from broaden.predictors.next.repeats import REPEAT_SIGNALS, cycles_of, repeat_signals
from broaden.predictors.next.sequences import Sequences
from broaden.predictors.next.signals import BASE, CANDIDATES, TREND, Signals

_QUERIES = 4000
_FEWEST_MOMENTS, _MOST_MOMENTS = 2, 8
_LONGEST = 2  # horizons
_VISITS = 0.3  # the share of the queries that are asked in the middle of a visit
_SPLITS_A_VISIT = 4
_AHEAD = 5  # positives that answer such a query

_DISCOUNTS = discounts(10)
_IDEALS = np.append(0, np.cumsum(_DISCOUNTS))
_ROWS_A_BLOCK, _OWN_A_BLOCK = 64, 1024
_OWN_A_ROW = 32


class Queries(NamedTuple):
    """Histories, and what each went on to take."""

    histories: Histories
    taken: Sparse
    users: np.ndarray  # their places in the order of their ids


class Fold(NamedTuple):
    """The data before a cut, and queries about what came after."""

    known: Dataset
    queries: list[Queries]


def folds_of(data: Dataset, trend: Trend | None, seed: int) -> Iterator[Fold]:
    """Yield a fold for each of the last few horizons, oldest first; without a trend, one on order."""
    # Users are drawn in the order of their ids, so that the order of the log's rows does not matter.
    rng, order = np.random.default_rng(seed), data.users.order()
    if trend is None:
        yield _by_order(data, order, _QUERIES, rng)
        return
    moments = _moments(data, trend.clock)
    for moment, until in pairwise([*moments, np.nextafter(trend.now, np.inf)]):
        # Across a lull or an outage, a fold would teach that barely noticed items are about to lead.
        until = min(until, moment + _LONGEST * trend.clock.horizon)
        yield _by_time(data, order, moment, until, max(_QUERIES // len(moments), _QUERIES // 6), rng)


def _moments(data: Dataset, clock: Clock) -> np.ndarray:
    """Return the starts of the log's last few horizons, counted in positives so that none is empty."""
    times = data.histories.times
    assert times is not None
    times = times[clock.dated(times)]
    if not len(times):
        return times
    count = int(np.clip(round(0.25 / clock.share), _FEWEST_MOMENTS, _MOST_MOMENTS))
    moments = np.unique(np.quantile(times, 1 - clock.share * np.arange(1, count + 1), method="lower"))
    return moments[moments > times.min()]


def _by_time(
    data: Dataset, order: np.ndarray, moment: float, until: float, count: int, rng: np.random.Generator
) -> Fold:
    """Ask about users who come back after `moment`, and about some in the middle of what they did then."""
    known, after = data.cut(moment, until)
    places = np.flatnonzero(after.sizes[order])
    after = after.take(users := order[places])
    taken = after.preferences().where(data.feedback.relevant(after))
    back = np.flatnonzero((known.histories.sizes[users] > 0) & (taken.sizes > 0))
    back = np.sort(rng.permutation(back)[: int(count * (1 - _VISITS))])
    returning = Queries(known.histories.take(users[back]), taken.take(back), places[back])
    sizes = after.liked().sizes
    splits = np.repeat(np.arange(len(users)), np.clip(sizes - 1, 0, _SPLITS_A_VISIT))
    rows = np.sort(rng.permutation(splits)[: int(count * _VISITS)])
    visits = after.take(rows)
    later = Sequences.of(visits).later(visits)
    ahead = rng.integers(1, np.maximum(sizes[rows], 2))[row_numbers(visits.offsets)]
    begun = replace(visits, times=JUST_NOW + visits.sizes.max(initial=0) - later, recurrence=None)
    histories = merged(known.histories.take(users[rows]), begun.where(later >= ahead))
    answers = (later >= (ahead - _AHEAD).clip(0)) & (later < ahead) & data.feedback.relevant(visits)
    return Fold(known, [returning, Queries(histories, visits.preferences().where(answers), places[rows])])


def _by_order(data: Dataset, order: np.ndarray, count: int, rng: np.random.Generator) -> Fold:
    """Hold out the last positives of some users, several each where users are few, and ask about each."""
    sequences = Sequences.of(data.histories)
    sizes = sequences.stops - sequences.starts
    places = np.sort(rng.permutation(np.flatnonzero(sizes[order] > 1))[:count])
    users = order[places]
    depths = np.clip(sizes[users] // 10, 1, max(count // max(len(users), 1), 1))

    def moments(rows: np.ndarray, back: np.ndarray | int) -> np.ndarray:
        return sequences.times[sequences.stops[rows] - back]

    cuts = np.full(len(sizes), np.inf)
    cuts[users] = moments(users, depths)
    known, after = data.cut(cuts)
    asked = np.repeat(users, depths)
    times = moments(asked, np.repeat(np.cumsum(depths), depths) - np.arange(len(asked)))
    ends = after.take(asked)
    assert ends.times is not None
    since = ends.times - np.repeat(times, ends.sizes)
    histories = merged(known.histories.take(asked), ends.where(since < 0))
    taken = ends.preferences().where((since == 0) & data.feedback.relevant(ends))
    return Fold(known, [Queries(histories, taken, np.repeat(places, depths))])


class Labelled(NamedTuple):
    """The examples from some queries. A candidate is worth what a hit on it adds to its row's nDCG@10."""

    new: Examples
    own: Examples  # the histories' own items; each is judged alone, so any of them may share a row
    ideals: np.ndarray  # the best DCG of each row's new items
    baselines: np.ndarray  # rows × 2: the DCG of the base and of trending

    @classmethod
    def of(cls, fold: Fold, base: Predictor, signals: Signals) -> list["Labelled"]:
        """Return the examples from the fold's queries, a block at a time."""
        cycles = cycles_of(fold.known.histories)
        trending = top(Scores.dense(signals.trend.recent[None]), CANDIDATES).items

        def label(block: Queries) -> Labelled:
            histories, taken, users = block
            scores, every = base.score(histories), np.arange(len(users))[:, None]
            found = signals.gather(histories, scores)
            rows, seen = row_numbers(histories.offsets), histories.preferences()
            units = (1 / _IDEALS[taken.sizes.clip(1, len(_DISCOUNTS))]).astype(np.float32)
            worth = taken.holds(every, found.items) * units[:, None]
            halves = users * 0x9E3779B1 & 0x8000 > 0
            new = Examples(found.signals, worth, (found.items >= 0).astype(np.float32), halves)
            again = taken.holds(rows, histories.items)
            drawn = np.flatnonzero((histories.weights > 0) & cycles.any())
            drawn = np.random.default_rng(users[0]).permutation(drawn)
            own = np.empty((REPEAT_SIGNALS, 0), np.float32)
            if len(drawn):
                own = repeat_signals(histories, signals, found, cycles)[0]
            scores.hide(seen)
            unseen = np.where(seen.holds(every, trending), -1, trending)
            baselines = [_gain(ranked, taken) for ranked in (top(scores, len(_DISCOUNTS)).items, unseen)]
            fresh = taken.sizes - np.bincount(rows[again], minlength=len(users))
            return cls(
                new,
                _in_rows(own, again * units[rows], halves[rows], drawn[:_OWN_A_BLOCK]),
                _IDEALS[fresh.clip(0, len(_DISCOUNTS))],
                np.stack(baselines, axis=1),
            )

        return parallel(label, [block for part in fold.queries for block in _blocks(part)])


def _blocks(queries: Queries) -> Iterator[Queries]:
    """Yield the queries that have an answer, some at a time."""
    answered = np.flatnonzero(queries.taken.sizes)
    for start in range(0, len(answered), _ROWS_A_BLOCK):
        rows = answered[start : start + _ROWS_A_BLOCK]
        yield Queries(queries.histories.take(rows), queries.taken.take(rows), queries.users[rows])


def winner(parts: list[Labelled], worth: np.ndarray, timed: bool) -> int | None:
    """Return the signal of the base or of the trend, if that alone ranks new items as well as `worth`."""
    columns = zip(
        *((part.new.worth, part.new.weights, part.ideals, part.baselines) for part in parts), strict=True
    )
    hits, real, ideals, baselines = map(np.concatenate, columns)
    if not (asked := ideals > 0).any():
        return BASE
    best = top(Scores.dense(np.where(real > 0, worth, UNSCORED)), len(_DISCOUNTS)).items
    learned = (np.take_along_axis(hits > 0, best, axis=1) & (best >= 0)) @ _DISCOUNTS
    gains = np.column_stack([learned, baselines])[asked] / ideals[asked, None]
    ours, base, trending = gains.mean(axis=0)
    notes.debug("nDCG on the last positives: %.4f; without times %.4f; trending %.4f", ours, base, trending)
    if timed and trending > max(ours, base):
        return TREND
    # The simpler model stays where times add less than chance could.
    error = (gains[:, 0] - gains[:, 1]).std() / len(gains) ** 0.5
    return BASE if ours - error <= base and not (timed and trending > base) else None


def _gain(ranked: np.ndarray, taken: Sparse) -> np.ndarray:
    """Return each row's DCG. Places that hold -1 are skipped."""
    ranks = np.cumsum(ranked >= 0, axis=1)
    rows, places = np.nonzero((ranked >= 0) & (ranks <= len(_DISCOUNTS)))
    gains = taken.holds(rows, ranked[rows, places]) * _DISCOUNTS[ranks[rows, places] - 1]
    return np.bincount(rows, gains, len(ranked))


def _in_rows(signals: np.ndarray, worth: np.ndarray, halves: np.ndarray, drawn: np.ndarray) -> Examples:
    """Return the drawn entries as examples, in rows that each hold entries of one half."""
    parts = [drawn[halves[drawn] == half] for half in (False, True)]
    entries = np.concatenate([np.append(part, [-1] * (-len(part) % _OWN_A_ROW)) for part in parts])
    entries = entries.astype(np.int64).reshape(-1, _OWN_A_ROW)
    real = (entries >= 0).astype(np.float32)
    laid_out = np.ascontiguousarray(signals[:, entries].transpose(1, 0, 2))
    return Examples(laid_out, worth[entries] * real, real, halves[entries[:, 0]])

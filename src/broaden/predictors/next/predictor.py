"""`next`: what a person takes next, from taste, order, trend, age and content.

A fixed mixture of the base (the default without times), the trend and item-to-item links finds candidates,
and a small network re-ranks the best from their signals. To train it, the log is cut at each of its last
horizons, and what some users took next is predicted from what was known before the cut.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import ClassVar, Self, cast

import numpy as np

from broaden._numeric.compute import kernel, spans
from broaden._numeric.scores import Scores
from broaden.data.clock import Clock
from broaden.data.dataset import Dataset
from broaden.data.histories import JUST_NOW, Histories
from broaden.data.trend import Trend
from broaden.errors import InputError
from broaden.predictors.base import Predictor
from broaden.predictors.baselines import Trending
from broaden.predictors.influence import influence_among, no_influence
from broaden.predictors.learned import LearnedRelevance
from broaden.predictors.next.links import Links
from broaden.predictors.next.mixture import mixed_influence
from broaden.predictors.next.repeats import cycles_of, repeat_signals
from broaden.predictors.next.sequences import Sequences
from broaden.predictors.next.signals import BASE, MIXTURE, SIGNALS, TREND, Signals
from broaden.predictors.next.validation import Labelled, folds_of, winner
from broaden.similarity.vectors import ItemVectors

# How far a candidate may rise over the mixture, against its row's usual rise, where items turn over fast.
# Folds there hold few items, and signals may come together as they never did in them.
_MOST_LIFT = 6.0
_NO_SCORES = np.empty(0, np.float32)

_SAMPLE = 3_000_000  # entries that are replayed
_FEWEST_EXAMPLES = 40
_LINKS_A_POSITIVE, _LINKS, _ALL_LINKS = 4, 256, 40_000_000  # and at most, for an item and for all
_BASE_WEIGHT = 0.015
_LEVEL = 0.1  # how much a row's total counts in learning, against its ranking
_FAST, _YOUNG = 1 / 32, 24  # a fast log's horizon holds less of it, and most positives go to items this young
_REPEATS = 0.01  # the share of their own items that people must take again for that to be learned
_BASE_KEPT, _SIGNALS_KEPT = 0.9, 0.99  # what the first fold fits to this share of the data is kept
_BY_POSITION = Clock(6.0, 1.0, 2, JUST_NOW / 2, np.empty(0))

FitBase = Callable[[Dataset], Predictor]


@dataclass(frozen=True, eq=False)
class Next(Predictor):
    """Scores each item in proportion to the chance that the user takes it within the log's horizon.

    The best candidates by the mixture get their learned relevance. All other items follow in the mixture's
    order, from the level of the weakest candidates, so that `reach` can still lift them.
    """

    name: ClassVar[str] = "next"
    summable: ClassVar[bool] = True

    base: Predictor  # the default without times
    signals: Signals
    relevance: LearnedRelevance
    repeats: LearnedRelevance | None  # of a history's own items, where people take things again
    cycles: np.ndarray  # float32, items × 2: all users' repeats, and the seconds that they spanned

    @classmethod
    def fit(cls, data: Dataset, seed: int) -> Self:
        from broaden.predictors import fit_default  # the registry imports this file

        if not data.is_ordered and data.trend is None:
            raise InputError("the predictor next needs a time column whose times differ, or ordered=True")
        return cast(Self, fit_default(data, seed, {}, or_simpler=False))

    @property
    def taste(self) -> Predictor:
        return self.base  # our own scores are shares of one user's positives

    def following(self, trend: Trend) -> Self:
        return replace(self, signals=replace(self.signals, trend=trend)) if self.signals.timed else self

    def score(self, histories: Histories) -> Scores:
        found = self.signals.gather(histories, self.base.score(histories.among(len(self.cycles))))
        own = _NO_SCORES
        if self.repeats:
            own = self.repeats.worth(repeat_signals(histories, self.signals, found, self.cycles))[0]
        mixture, worth = found.mixture.scores, self.relevance.worth(found.signals)
        candidates = *found.best, found.items, worth, np.inf if self.signals.base_weight else _MOST_LIFT
        _rescore(histories.offsets, found.mixture.own, own, *candidates, mixture.offsets, mixture.values)
        return mixture

    def block_size(self, n_items: int) -> int:
        return min(self.base.block_size(n_items), 64)

    def influence(self, histories: Histories, items: np.ndarray) -> np.ndarray:
        base = influence_among(self.base, len(self.cycles), histories, items)
        base = no_influence(histories, items) if base is None else base
        return mixed_influence(histories, items, self.signals.links, base, self.signals.base_weight)


@kernel
def _rescore(
    own_offsets: np.ndarray,
    own_mixture: np.ndarray,
    own_worth: np.ndarray,
    places: np.ndarray,
    mixture: np.ndarray,
    sizes: np.ndarray,
    items: np.ndarray,
    worth: np.ndarray,
    most_lift: float,
    offsets: np.ndarray,
    values: np.ndarray,
) -> None:
    for row in range(len(sizes)):
        scores, size = values[offsets[row] : offsets[row + 1]], sizes[row]
        if not len(scores):
            continue
        lift, mass = 0.0, 1e-30
        for k in range(size):
            if items[row, k] >= 0:
                lift += mixture[row, k] * np.log((worth[row, k] + 1e-30) / (mixture[row, k] + 1e-5))
                mass += mixture[row, k]
        most = most_lift * np.exp(lift / mass)
        for k in range(size):
            worth[row, k] = min(worth[row, k], most * (mixture[row, k] + 1e-5))
        level, weakest = 0.0, 0
        for k in range(size - 1, -1, -1):
            if items[row, k] >= 0 and 4 * weakest < size:
                level, weakest = level + np.log(worth[row, k] + 1e-30), weakest + 1
        level = level / weakest if weakest else -10.0
        cut = max(mixture[row, size - 1], np.float32(1e-9)) if size else np.float32(1)
        scale = np.float32(np.exp(level) / cut)
        for place in range(len(scores)):
            scores[place] *= scale
        for k in range(size):
            if items[row, k] >= 0:
                scores[places[row, k]] = worth[row, k]
            else:  # an item that no one has taken stands just above the rest, in the mixture's order
                scores[places[row, k]] = scale * cut * (1 + (size - 1 - k) / size**2)
        for entry in range(own_offsets[row], own_offsets[row + 1]):
            score = own_worth[entry] if len(own_worth) else min(own_mixture[entry], cut) * scale
            scores[entry - own_offsets[row]] = score


def fit_next(
    data: Dataset,
    features: ItemVectors,
    seed: int,
    fit_base: FitBase,
    filled: Callable[[Predictor], Predictor],
    or_simpler: bool,
) -> Predictor:
    """Fit `next` on the log's recent past. With `or_simpler`, return the base or trend if it does as well.

    Only the final base is `filled` in for cold items, which say next to nothing in a replay.
    """
    trend = None if data.is_ordered else data.trend
    signals_of = partial(
        _signals,
        clock=trend.clock if trend else None,
        features=features,
        base_weight=0.0 if trend and _turns_over(trend) else _BASE_WEIGHT,
    )
    parts, base, signals = _replayed(data, trend, seed, fit_base, signals_of)
    new, own = [part.new for part in parts], [part.own for part in parts]
    if sum(len(part.worth) for part in new) < _FEWEST_EXAMPLES or not any(part.weights.any() for part in new):
        if or_simpler:
            return filled(fit_base(data))
        unlearned = LearnedRelevance.of_signal([], SIGNALS, MIXTURE)
        return Next(filled(base or fit_base(data)), signals_of(data), unlearned, None, data.summed(cycles_of))
    relevance, worth = LearnedRelevance.fit(new, seed, np.eye(SIGNALS, dtype=np.float32)[MIXTURE], _LEVEL)
    again, asked = sum(np.count_nonzero(part.worth) for part in own), sum(part.weights.sum() for part in own)
    repeats = LearnedRelevance.fit(own, seed)[0] if again >= max(_REPEATS * asked, _FEWEST_EXAMPLES) else None
    if or_simpler and (simpler := winner(parts, worth, trend is not None)) is not None:
        trending = trend if simpler == TREND else None
        if repeats is None:
            return Trending(trending) if trending else filled(fit_base(data))
        relevance = LearnedRelevance.of_signal(
            new, SIGNALS, TREND + trending.clock.best if trending else BASE
        )
    del parts, new, own  # to make room for the final fit
    base, signals = filled(base or fit_base(data)), signals or signals_of(data)
    return Next(base, signals, relevance, repeats, data.summed(cycles_of))


def _replayed(
    data: Dataset, trend: Trend | None, seed: int, fit_base: FitBase, signals_of: Callable[[Dataset], Signals]
) -> tuple[list[Labelled], Predictor | None, Signals | None]:
    """Return every fold's examples, and the first's base and signals if they knew nearly all of the data."""
    parts: list[Labelled] = []
    base, signals, share = None, None, 0.0
    for fold in folds_of(data.sample(_SAMPLE, seed), trend, seed):
        if base is None:
            if not fold.known.total("likers").any():
                break
            base = fit_base(fold.known)
            share = 0 if data.totals else len(fold.known.histories.items) / len(data.histories.items)
        if trend is None and share >= _SIGNALS_KEPT:  # an ordered log has one fold
            signals = signals_of(fold.known)
        parts += Labelled.of(fold, base, signals or signals_of(fold.known))
        del fold  # before the next is cut
    return parts, base if share >= _BASE_KEPT else None, signals


def _turns_over(trend: Trend) -> bool:
    """Tell whether items come and go so fast that a base is out of date as soon as it is fitted."""
    young = trend.first >= trend.now - _YOUNG * trend.clock.horizon
    return trend.clock.share < _FAST and trend.recent[young].sum() > 0.5


def _signals(data: Dataset, clock: Clock | None, features: ItemVectors, base_weight: float) -> Signals:
    trend = data.summed(partial(Trend.of, clock=clock) if clock else _trend_by_position)
    positives = np.ceil(trend.counts[:, -1]).astype(np.int64)
    most = np.clip(_ALL_LINKS // max(int(np.count_nonzero(positives)), 1), 16, _LINKS)
    keep = np.minimum(_LINKS_A_POSITIVE * positives, most)
    # A part of the users keeps more links than the whole, since a link may be weak in each part.
    count = partial(
        Links.of, trend=trend if clock else None, keep=np.full_like(keep, 2 * most) if data.totals else keep
    )
    return Signals(trend, data.summed(count).strongest(keep), features, bool(clock), base_weight)


def _trend_by_position(histories: Histories) -> Trend:
    """Return the trend in which a positive's age is the number that follow it in its history."""

    def of(part: Histories) -> Trend:
        ages = Sequences.of(part).later(part).clip(0).astype(np.float64)
        return Trend.of(replace(part, times=-ages, recurrence=None), _BY_POSITION)

    return reduce(add, (of(histories.span(*span)) for span in spans(len(histories), 2**18)))

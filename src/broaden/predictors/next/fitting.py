"""Fits `next` on the log's own recent past, and keeps it only if it beats the simpler predictors there."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from operator import add

import numpy as np

from broaden._numeric.compute import spans
from broaden.data.clock import Clock
from broaden.data.dataset import Dataset
from broaden.data.histories import JUST_NOW, Histories
from broaden.data.trend import Trend
from broaden.predictors.base import Predictor
from broaden.predictors.content import Features
from broaden.predictors.learned import LearnedRelevance
from broaden.predictors.next.answers import Answers, winner
from broaden.predictors.next.lessons import lessons_of
from broaden.predictors.next.links import Links
from broaden.predictors.next.order import Takings
from broaden.predictors.next.predictor import Next
from broaden.predictors.next.repeats import cycles_of
from broaden.predictors.next.signals import BASE, MIXTURE, SIGNALS, TREND, Signals
from broaden.predictors.trending import Trending

_SAMPLE = 3_000_000  # entries that are replayed
_FEWEST_ANSWERS = 40
_LINKS, _ALL_LINKS = 256, 40_000_000  # for each item, and for all
_BASE_WEIGHT = 0.015
_LEVEL = 0.1  # how much a row's total counts in learning, against its ranking
_FAST, _YOUNG = 1 / 32, 24  # a fast log's horizon holds less of it, and most takings go to items this young
_REPEATS = 0.01  # the share of their own items that people must take again for that to be learned
_BASE_KEPT, _SIGNALS_KEPT = 0.9, 0.99  # what the first lesson fits to this share of the data is kept
_BY_POSITION = Clock(6.0, 1.0, 2, JUST_NOW / 2, np.empty(0))

FitBase = Callable[[Dataset], Predictor]


def fit_next(data: Dataset, features: Features, seed: int, fit_base: FitBase) -> Predictor:
    """Return `next` or, where one does as well on the log's last takings, the base or `trending`."""
    trend = None if data.is_ordered else data.trend
    signals_of = partial(
        _signals,
        clock=trend.clock if trend else None,
        features=features,
        base_weight=0.0 if trend and _turns_over(trend) else _BASE_WEIGHT,
    )
    parts, base, signals = _replayed(data, trend, seed, fit_base, signals_of)
    new, own = [part.new for part in parts], [part.own for part in parts]
    if sum(len(part.worth) for part in new) < _FEWEST_ANSWERS or not any(part.weights.any() for part in new):
        return fit_base(data)
    relevance, worth = LearnedRelevance.fit(new, seed, np.eye(SIGNALS, dtype=np.float32)[MIXTURE], _LEVEL)
    again, asked = sum(np.count_nonzero(part.worth) for part in own), sum(part.weights.sum() for part in own)
    repeats = LearnedRelevance.fit(own, seed)[0] if again >= max(_REPEATS * asked, _FEWEST_ANSWERS) else None
    if (simpler := winner(parts, worth, trend is not None)) is not None:
        trending = trend if simpler == TREND else None
        if repeats is None:
            return Trending(trending) if trending else fit_base(data)
        relevance = LearnedRelevance.of_signal(new, TREND + trending.clock.best if trending else BASE)
    del parts, new, own  # to make room for the final fit
    base, signals = base or fit_base(data), signals or signals_of(data)
    return Next(base, signals, relevance, repeats, data.summed(cycles_of))


def _replayed(
    data: Dataset, trend: Trend | None, seed: int, fit_base: FitBase, signals_of: Callable[[Dataset], Signals]
) -> tuple[list[Answers], Predictor | None, Signals | None]:
    """Return every lesson's answers, and the first's base and signals if they knew nearly all of the data."""
    parts: list[Answers] = []
    base, signals, share = None, None, 0.0
    for lesson in lessons_of(data.sample(_SAMPLE, seed), trend, seed):
        if base is None:
            if not lesson.known.total("likers").any():
                break
            base = fit_base(lesson.known)
            share = 0 if data.totals else len(lesson.known.histories.items) / len(data.histories.items)
        if trend is None and share >= _SIGNALS_KEPT:  # an ordered log has one lesson
            signals = signals_of(lesson.known)
        parts += Answers.of(lesson, base, signals or signals_of(lesson.known))
        del lesson  # before the next is cut
    return parts, base if share >= _BASE_KEPT else None, signals


def _turns_over(trend: Trend) -> bool:
    """Tell whether items come and go so fast that a base is out of date as soon as it is fitted."""
    young = trend.first >= trend.now - _YOUNG * trend.clock.horizon
    return trend.clock.share < _FAST and trend.recent[young].sum() > 0.5


def _signals(data: Dataset, clock: Clock | None, features: Features, base_weight: float) -> Signals:
    trend = data.summed(partial(Trend.of, clock=clock) if clock else _trend_by_position)
    keep = int(np.clip(_ALL_LINKS // max(int(np.count_nonzero(trend.counts[:, -1])), 1), 16, _LINKS))
    # A part of the users keeps more links than the whole, since a link may be weak in each part.
    count = partial(Links.of, trend=trend if clock else None, keep=keep * (2 if data.totals else 1))
    links = replace(data.summed(count).strongest(keep), keep=keep)
    return Signals(trend, links, features, bool(clock), base_weight)


def _trend_by_position(histories: Histories) -> Trend:
    """Return the trend in which a taking's age is the number that follow it in its history."""

    def of(part: Histories) -> Trend:
        ages = Takings.of(part).later(part).clip(0).astype(np.float64)
        return Trend.of(replace(part, times=-ages, recurrence=None), _BY_POSITION)

    return reduce(add, (of(histories.span(*span)) for span in spans(len(histories), 2**18)))

"""Replays a log's recent past: what was known at a moment, and what people then took."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from broaden._numeric.sparse import Sparse, row_numbers
from broaden.data.clock import Clock
from broaden.data.dataset import Dataset
from broaden.data.events import merged
from broaden.data.histories import JUST_NOW, Histories
from broaden.data.trend import Trend
from broaden.predictors.next.order import Takings

_QUESTIONS = 4000
_FEWEST_MOMENTS, _MOST_MOMENTS = 2, 8
_LONGEST = 2  # horizons
_VISITS = 0.3  # the share of the questions that are asked in the middle of a visit
_SPLITS_A_VISIT = 4
_AHEAD = 5  # takings that answer such a question


class Questions(NamedTuple):
    """Histories, and what each went on to take."""

    histories: Histories
    taken: Sparse
    users: np.ndarray  # their places in the order of their ids


class Lesson(NamedTuple):
    known: Dataset
    questions: list[Questions]


def lessons_of(data: Dataset, trend: Trend | None, seed: int) -> Iterator[Lesson]:
    """Yield a lesson for each of the last few horizons, oldest first; without a trend, one on order."""
    # Users are drawn in the order of their ids, so that the order of the log's rows does not matter.
    rng, order = np.random.default_rng(seed), data.users.order()
    if trend is None:
        yield _by_order(data, order, _QUESTIONS, rng)
        return
    moments = _moments(data, trend.clock)
    for moment, until in pairwise([*moments, np.nextafter(trend.now, np.inf)]):
        # Across a lull or an outage, a lesson would teach that barely noticed items are about to lead.
        until = min(until, moment + _LONGEST * trend.clock.horizon)
        yield _by_time(data, order, moment, until, max(_QUESTIONS // len(moments), _QUESTIONS // 6), rng)


def _moments(data: Dataset, clock: Clock) -> np.ndarray:
    """Return the starts of the log's last few horizons, counted in takings so that none is empty."""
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
) -> Lesson:
    """Ask about users who come back after `moment`, and about some in the middle of what they did then."""
    known, after = data.cut(moment, until)
    places = np.flatnonzero(after.sizes[order])
    after = after.take(users := order[places])
    taken = after.preferences().where(data.feedback.relevant(after))
    back = np.flatnonzero((known.histories.sizes[users] > 0) & (taken.sizes > 0))
    back = np.sort(rng.permutation(back)[: int(count * (1 - _VISITS))])
    returning = Questions(known.histories.take(users[back]), taken.take(back), places[back])
    sizes = after.liked().sizes
    splits = np.repeat(np.arange(len(users)), np.clip(sizes - 1, 0, _SPLITS_A_VISIT))
    rows = np.sort(rng.permutation(splits)[: int(count * _VISITS)])
    visits = after.take(rows)
    later = Takings.of(visits).later(visits)
    ahead = rng.integers(1, np.maximum(sizes[rows], 2))[row_numbers(visits.offsets)]
    begun = replace(visits, times=JUST_NOW + visits.sizes.max(initial=0) - later, recurrence=None)
    histories = merged(known.histories.take(users[rows]), begun.where(later >= ahead))
    answers = (later >= (ahead - _AHEAD).clip(0)) & (later < ahead) & data.feedback.relevant(visits)
    return Lesson(known, [returning, Questions(histories, visits.preferences().where(answers), places[rows])])


def _by_order(data: Dataset, order: np.ndarray, count: int, rng: np.random.Generator) -> Lesson:
    """Hold out the last takings of some users, several each where users are few, and ask about each."""
    takings = Takings.of(data.histories)
    sizes = takings.stops - takings.starts
    places = np.sort(rng.permutation(np.flatnonzero(sizes[order] > 1))[:count])
    users = order[places]
    depths = np.clip(sizes[users] // 10, 1, max(count // max(len(users), 1), 1))

    def moments(rows: np.ndarray, back: np.ndarray | int) -> np.ndarray:
        return takings.times[takings.stops[rows] - back]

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
    return Lesson(known, [Questions(histories, taken, np.repeat(places, depths))])

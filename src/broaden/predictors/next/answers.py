"""Turns a lesson into examples to learn from, and judges what was learned against the simpler predictors."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from broaden._numeric.compute import parallel
from broaden._numeric.progress import notes
from broaden._numeric.scores import UNSCORED, Scores
from broaden._numeric.sparse import Sparse, row_numbers
from broaden._numeric.top_k import top
from broaden.predictors.base import Predictor
from broaden.predictors.learned import Examples
from broaden.predictors.next.lessons import Lesson, Questions
from broaden.predictors.next.repeats import REPEAT_SIGNALS, cycles_of, repeat_signals
from broaden.predictors.next.signals import BASE, CANDIDATES, TREND, Signals

_DISCOUNTS = 1 / np.log2(np.arange(10) + 2)
_IDEALS = np.append(0, np.cumsum(_DISCOUNTS))
_ROWS_A_BLOCK, _OWN_A_BLOCK = 64, 1024
_OWN_A_ROW = 32


class Answers(NamedTuple):
    """A candidate is worth what a hit on it would add to its row's nDCG@10."""

    new: Examples
    own: Examples  # the histories' own items; each is judged alone, so any of them may share a row
    ideals: np.ndarray  # the best DCG of each row's new items
    rivals: np.ndarray  # rows × 2: the DCG of the base and of trending

    @classmethod
    def of(cls, lesson: Lesson, base: Predictor, signals: Signals) -> list["Answers"]:
        """Return the answers to the lesson's questions, a block at a time."""
        cycles = cycles_of(lesson.known.histories)
        trending = top(Scores.dense(signals.trend.recent[None]), CANDIDATES).items

        def answer(block: Questions) -> Answers:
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
            rivals = [_gain(ranked, taken) for ranked in (top(scores, len(_DISCOUNTS)).items, unseen)]
            fresh = taken.sizes - np.bincount(rows[again], minlength=len(users))
            return cls(
                new,
                _in_rows(own, again * units[rows], halves[rows], drawn[:_OWN_A_BLOCK]),
                _IDEALS[fresh.clip(0, len(_DISCOUNTS))],
                np.stack(rivals, axis=1),
            )

        return parallel(answer, [block for part in lesson.questions for block in _blocks(part)])


def _blocks(questions: Questions) -> Iterator[Questions]:
    """Yield the questions that have an answer, some at a time."""
    answered = np.flatnonzero(questions.taken.sizes)
    for start in range(0, len(answered), _ROWS_A_BLOCK):
        rows = answered[start : start + _ROWS_A_BLOCK]
        yield Questions(questions.histories.take(rows), questions.taken.take(rows), questions.users[rows])


def winner(parts: list[Answers], worth: np.ndarray, timed: bool) -> int | None:
    """Return the signal of the base or of the trend, if that alone ranks new items as well as `worth`."""
    columns = zip(
        *((part.new.worth, part.new.weights, part.ideals, part.rivals) for part in parts), strict=True
    )
    hits, real, ideals, rivals = map(np.concatenate, columns)
    if not (asked := ideals > 0).any():
        return BASE
    best = top(Scores.dense(np.where(real > 0, worth, UNSCORED)), len(_DISCOUNTS)).items
    learned = (np.take_along_axis(hits > 0, best, axis=1) & (best >= 0)) @ _DISCOUNTS
    gains = np.column_stack([learned, rivals])[asked] / ideals[asked, None]
    ours, base, trending = gains.mean(axis=0)
    notes.debug("nDCG on the last takings: %.4f; without times %.4f; trending %.4f", ours, base, trending)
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

"""Learned relevance: what a candidate is expected to be worth, from signals about it and its user.

`next` gives it the signals of `next/signals.py`, and `tune` those of `pipeline/signals.py`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from broaden._numeric.blas import serial_blas
from broaden._numeric.compute import kernel, parallel

_HIDDEN = 16  # units learned from each half of the users
_ROWS_A_STEP = 48
_EPOCHS, _FEWEST_STEPS, _MOST_STEPS = 8, 40, 400
_RATE = 0.025
_DECAY, _DECAY_ROWS = 0.001, 3.0  # the penalty is the first, plus the second over the rows with a hit
_MISS_RATE = 0.25  # at which rows without a hit are drawn, since they teach little


class Examples(NamedTuple):
    """Rows of candidates, and what each turned out to be worth."""

    signals: np.ndarray  # float32, rows × signals × candidates
    worth: np.ndarray  # float32, rows × candidates
    weights: np.ndarray  # float32: how many candidates each stands for; 0 for padding
    halves: np.ndarray  # bool, one a row; all of a user's rows are in one half


@dataclass(frozen=True, eq=False)
class LearnedRelevance:
    """A small neural network that predicts a candidate's worth from its signals.

    A linear unit and one hidden layer sum to z, and the worth is eᶻ, or 1 + z above 0. Signals are held
    within the range that was learned from.
    """

    bounds: np.ndarray  # float32, 2 × signals
    units: np.ndarray  # float32, a row a unit: the signals' weights and a bias. The first is the linear one
    outputs: np.ndarray  # float32: the weight of each unit

    @classmethod
    def fit(
        cls,
        parts: Sequence[Examples],
        seed: int,
        start: np.ndarray | None = None,
        level: float = 1.0,
        hidden: int = _HIDDEN,
    ) -> tuple["LearnedRelevance", np.ndarray]:
        """Return the mean of a model for each half of the users, and each row's worth by the other half's.

        The loss is Poisson's, split into the ranking within a row and the row's total, which counts by
        `level`. With few examples, the weights stay near `start`.
        """
        worth, weights, halves = map(np.concatenate, zip(*(part[1:] for part in parts), strict=True))
        step = len(worth) // 1000 + 1
        seen = np.hstack([part.signals[::step].swapaxes(0, 1)[:, part.weights[::step] > 0] for part in parts])
        bounds = np.stack([seen.min(axis=1), seen.max(axis=1)])
        mean, spread = seen.mean(axis=1), seen.std(axis=1) + np.float32(0.05)
        prior = np.zeros_like(mean) if start is None else start * spread
        held_out = np.empty_like(worth)

        def learn(half: bool) -> "LearnedRelevance":
            own = halves == half
            rows = np.concatenate([part.signals[part.halves == half] for part in parts]).transpose(0, 2, 1)
            inputs = np.ones((*rows.shape[:2], len(mean) + 1), np.float32)
            inputs[:, :, :-1] = (rows.clip(*bounds) - mean) / spread
            rng = np.random.default_rng([seed, half])
            units, outputs = _descend(inputs, worth[own], weights[own], prior, level, hidden, rng)
            units[:, :-1] /= spread
            units[:, -1] -= units[:, :-1] @ mean
            model = cls(bounds, units, outputs)
            held_out[~own] = np.vstack([model.worth(part.signals[part.halves != half]) for part in parts])
            return model

        with serial_blas:
            one, two = parallel(learn, [False, True])
        units = np.vstack([(one.units[0] + two.units[0]) / 2, one.units[1:], two.units[1:]])
        outputs = np.concatenate([[1], one.outputs[1:] / 2, two.outputs[1:] / 2], dtype=np.float32)
        return cls(bounds, units, outputs), held_out

    @classmethod
    def of_signal(cls, parts: Sequence[Examples], width: int, signal: int) -> "LearnedRelevance":
        """Return the relevance that ranks by one of `width` signals, at the examples' mean worth."""
        wanted = sum(np.vdot(part.worth, part.weights) for part in parts) + 1e-3
        found = sum(np.vdot(np.exp(part.signals[:, signal]), part.weights) for part in parts) + 1e-3
        units = np.zeros((1, width + 1), np.float32)
        units[0, signal], units[0, -1] = 1, np.log(wanted / found)
        return cls(np.array([[-50] * width, [50] * width], np.float32), units, np.ones(1, np.float32))

    def worth(self, signals: np.ndarray) -> np.ndarray:
        """Return rows × candidates for signals laid out as in `Examples`, which are overwritten."""
        sums = np.empty((len(signals), signals.shape[2]), np.float32)
        _forward(signals, self.bounds, self.units, self.outputs, np.empty(sums.shape[1], np.float32), sums)
        return np.exp(np.minimum(sums, 0)) + np.maximum(sums, 0)


def _descend(
    inputs: np.ndarray,
    worth: np.ndarray,
    weights: np.ndarray,
    prior: np.ndarray,
    level: float,
    hidden: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the units and outputs that Adam finds. `inputs` end in a constant 1."""
    width, totals = inputs.shape[2], (worth * weights).sum(axis=1)
    hits = np.count_nonzero(totals)
    # One array holds every weight: a row a unit, whose last column is the unit's output.
    table = np.zeros((hidden + 1, width + 1), np.float32)
    units, outputs = table[:, :-1], table[:, -1]
    units[0, :-1], outputs[0] = prior, 1
    if not hits:
        return units.copy(), outputs.copy()
    first = np.exp((inputs[:256] @ units[0]).clip(-30, 30)) * weights[:256]
    units[0, -1] = np.log(totals.mean() / max(first.sum(axis=1).mean(), 1e-9))
    centre = table.copy()
    units[1:, :-1] = rng.normal(0, 0.5 / width**0.5, (hidden, width - 1))
    outputs[1:] = rng.normal(0, 0.05, hidden)
    decay = np.full_like(table, _DECAY + _DECAY_ROWS / hits)
    decay[0, -2] = 0
    rates = np.where(totals > 0, 1, _MISS_RATE)
    steps = int(np.clip(_EPOCHS * hits / _ROWS_A_STEP, _FEWEST_STEPS, _MOST_STEPS))
    batches = rng.choice(len(inputs), (steps, _ROWS_A_STEP), p=rates / rates.sum())
    scales = (rates.sum() / rates / totals.sum() / _ROWS_A_STEP).astype(np.float32)[:, None]
    targets, totals, most = worth * weights, totals[:, None], 20 * totals.sum() / hits
    gradient, momentum, squares = np.zeros((3, *table.shape), np.float32)
    for step, rows in enumerate(batches, 1):
        batch = inputs[rows].reshape(-1, width)
        active = units @ batch.T
        slopes = active.clip(0, 1)
        active[1:], slopes[0] = slopes[1:] * (active[1:] - 0.5 * slopes[1:]), 1  # as in `_rectified`
        expected = np.exp((outputs @ active).clip(-60, 30)).reshape(len(rows), -1) * weights[rows]
        sums = expected.sum(axis=1, keepdims=True) + np.float32(1e-30)
        wanted = totals[rows] + level * np.minimum(sums - totals[rows], most)
        errors = ((expected * (wanted / sums) - targets[rows]) * scales[rows]).ravel()
        gradient[:, :-1] = (slopes * errors) @ batch * outputs[:, None]
        gradient[1:, -1] = active[1:] @ errors
        penalised = gradient + decay * (table - centre)
        momentum += 0.1 * (penalised - momentum)
        squares += 0.01 * (penalised * penalised - squares)
        rate = _RATE * min(1, 2.02 - 2 * step / steps) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        table -= rate * momentum / (np.sqrt(squares) + 1e-6)
    return units.copy(), outputs.copy()


@kernel
def _rectified(value: np.float32) -> np.float32:
    """A ReLU with a rounded corner. At a sharp one, rounding errors grow until the order of rows counts."""
    slope = min(max(value, np.float32(0)), np.float32(1))
    return slope * (value - np.float32(0.5) * slope)


@kernel
def _forward(
    signals: np.ndarray,
    bounds: np.ndarray,
    units: np.ndarray,
    outputs: np.ndarray,
    active: np.ndarray,
    sums: np.ndarray,
) -> None:
    width, size = signals.shape[1:]
    for row in range(len(signals)):
        own = signals[row]
        for signal in range(width):
            low, high = bounds[0, signal], bounds[1, signal]
            for place in range(size):
                own[signal, place] = min(max(own[signal, place], low), high)
        for place in range(size):
            sums[row, place] = 0
        for unit in range(len(units)):
            for place in range(size):
                active[place] = units[unit, width]
            for a in range(0, width, 4):  # past the end, the last signal is read again with a weight of 0
                b, c, d = min(a + 1, width - 1), min(a + 2, width - 1), min(a + 3, width - 1)
                wa, wb = units[unit, a], units[unit, b] * np.float32(b > a)
                wc, wd = units[unit, c] * np.float32(c > b), units[unit, d] * np.float32(d > c)
                xa, xb, xc, xd = own[a], own[b], own[c], own[d]
                for place in range(size):
                    active[place] += wa * xa[place] + wb * xb[place] + wc * xc[place] + wd * xd[place]
            output = outputs[unit]
            for place in range(size):
                sums[row, place] += output * (_rectified(active[place]) if unit else active[place])

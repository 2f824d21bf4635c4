"""Bootstrap intervals and paired comparisons for per-user values, in which NaN means "left out".

Users are dealt into at most GROUPS groups, which are then resampled. So the cost is linear in users,
and sums by group from parts of the users can be added before resampling.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from broaden._numeric.blas import serial_blas
from broaden.metrics.slots import ratio

GROUPS = 512
RESAMPLES = 1000


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, resampled: np.ndarray) -> "Estimate":
        """Build from the value on all users, followed by its value on each resample."""
        draws = np.sort(resampled[1:][~np.isnan(resampled[1:])])
        tail = int(0.025 * len(draws))
        low, high = (draws[tail], draws[-tail - 1]) if len(draws) else (np.nan, np.nan)
        return cls(float(resampled[0]), float(low), float(high))


@dataclass(frozen=True)
class Comparison:
    """The result of `compare`: two settings on the same users."""

    difference: Estimate  # of the means: after − before
    change: Estimate  # after / before − 1
    p_value: float  # two-sided, for a difference of 0
    gained: float  # the share of users whose value rose
    lost: float


@lru_cache(maxsize=4)
def _weights(groups: int) -> np.ndarray:
    """How often each resample (a column) draws each group; the first column takes each once."""
    draws = np.random.default_rng(0).integers(0, groups, (groups, RESAMPLES + 1))
    draws[:, 0] = np.arange(groups)
    cells = (draws * (RESAMPLES + 1) + np.arange(RESAMPLES + 1)).reshape(-1)
    return np.bincount(cells, minlength=draws.size).reshape(draws.shape).astype(np.float64)


def resampled_ratio(tops: np.ndarray, bottoms: np.ndarray) -> np.ndarray:
    """Σ tops / Σ bottoms over the last axis of groups: on all of them, then on each resample."""
    weights = _weights(tops.shape[-1])
    with serial_blas:
        return ratio(tops @ weights, bottoms.astype(np.float64) @ weights)


def resampled_means(values: np.ndarray) -> np.ndarray:
    """The mean over users, followed by the mean of each bootstrap resample.

    Parameters
    ----------
    values : float array, (..., users)
        Arrays over the same users share resamples, and so are paired.

    Returns
    -------
    float array, (..., 1 + RESAMPLES)

    Examples
    --------
    >>> metrics.resampled_means(np.ones((3, 50))).shape
    (3, 1001)
    """
    users = values.shape[-1]
    groups = max(min(users, GROUPS), 1)
    padded = np.full((*values.shape[:-1], -(-users // groups) * groups), np.nan)
    padded[..., :users] = values
    dealt = padded.reshape(*values.shape[:-1], -1, groups)
    return resampled_ratio(np.nansum(dealt, axis=-2), (~np.isnan(dealt)).sum(axis=-2))


def bootstrap(values: np.ndarray) -> Estimate:
    """The mean over users, with its 95% bootstrap interval.

    Parameters
    ----------
    values : float array, one a user
        NaN leaves a user out.

    Returns
    -------
    Estimate

    Examples
    --------
    >>> metrics.bootstrap(np.array([1.0, 3.0, np.nan]))
    Estimate(value=2.0, low=1.0, high=3.0)
    """
    return Estimate.of(resampled_means(values))


def compare(before: np.ndarray, after: np.ndarray) -> Comparison:
    """Compare two settings by a paired bootstrap.

    Parameters
    ----------
    before, after : float arrays, one a user
        Only the users who have both values count.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> metrics.compare(np.array([1.0, 1.0]), np.array([1.0, 2.0])).gained
    0.5
    """
    steps = after - before
    old, new = resampled_means(np.where(np.isnan(steps), np.nan, np.stack([before, after])))
    differences = (new - old)[1:]
    rarer_side = min((differences <= 0).sum(), (differences >= 0).sum())
    users, noise = (~np.isnan(steps)).sum(), 1e-6
    return Comparison(
        Estimate.of(new - old),
        Estimate.of(ratio(new, old) - 1),
        float(min(2 * (rarer_side + 1) / (RESAMPLES + 1), 1)) if users else np.nan,
        float(ratio((steps > noise).sum(), users)),
        float(ratio((steps < -noise).sum(), users)),
    )


def at_loss(accuracy: np.ndarray, values: np.ndarray, loss: float | np.ndarray) -> np.ndarray:
    """The highest value on a dial's curve within a loss of accuracy.

    Parameters
    ----------
    accuracy, values : float arrays
        Axis 0 follows the dial from the plain lists, and straight lines join its steps.
        Resamples may follow.
    loss : float
        The share of the plain lists' accuracy that may go: 0.02 is 2%.

    Returns
    -------
    float, or an array over the resamples

    Examples
    --------
    >>> float(metrics.at_loss(np.array([1.0, 0.5]), np.array([2.0, 4.0]), loss=0.25))
    3.0
    """
    spare = accuracy - (1 - loss) * accuracy[0]
    inside = spare >= 0
    crosses = inside[:-1] != inside[1:]
    part = spare[:-1] / np.where(crosses, spare[:-1] - spare[1:], np.nan)
    crossings = values[:-1] + part * (values[1:] - values[:-1])
    return np.fmax.reduce(np.concatenate([np.where(inside, values, np.nan), crossings]), axis=0)


def gain_at_loss(accuracy: np.ndarray, values: np.ndarray, loss: float) -> np.ndarray:
    """The relative gain of `at_loss` over the plain lists.

    Parameters
    ----------
    accuracy, values, loss
        As in `at_loss`.

    Returns
    -------
    float, or an array over the resamples
        0.08 is 8% more.

    Examples
    --------
    >>> float(metrics.gain_at_loss(np.array([1.0, 0.5]), np.array([2.0, 4.0]), loss=0.25))
    0.5
    """
    return ratio(at_loss(accuracy, values, loss), values[0]) - 1

"""Intervals and tests that hold however often a running experiment is looked at.

A metric comes as sums by independent groups of users: 2 × groups, its values and what they are a mean over.
The intervals are Poisson score intervals, widened by the spread among the groups, so they suit rare events.
In place of 1.96 they take the boundary of a mixture sequential probability ratio test.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from broaden.metrics import Estimate
from broaden.metrics.slots import ratio

ALPHA = 0.05
# Each mixture's typical log change, and its part of the error rate. The wide one finds a broken arm early.
_MIXTURES = (0.1, 0.9), (1.0, 0.1)
_POWER = 0.84  # the normal quantile of 80%
_LIFTS = 0.1, 0.05, 0.02, 0.01, 0.005, 0.002, 0.001
_SPLIT_ALPHA = 0.01
_SPLIT_PRIOR = 100  # users


def boundary(variance: np.ndarray | float, alpha: float = ALPHA) -> np.ndarray:
    """Return how many standard errors to allow an estimate whose relative error has this variance."""
    bounds = []
    for scale, part in _MIXTURES:
        information = scale**2 / np.maximum(variance, 1e-12)
        bounds.append(np.sqrt((1 + 1 / information) * np.log((1 + information) / (alpha * part) ** 2)))
    return np.min(bounds, axis=0)


@dataclass(frozen=True)
class Rate:
    """A mean that is not negative. Were its true value m, its variance would be m × `dispersion`."""

    mean: float
    dispersion: float

    @classmethod
    def of(cls, sums: np.ndarray, pooled: np.ndarray | None = None) -> "Rate":
        """Build from an arm's sums. A small arm may have missed the rare large values that `pooled` has."""
        total, count = sums.sum(axis=1)
        spreads = [_spread(one) for one in (sums, pooled) if one is not None and one[0].sum() > 0]
        spread = max(spreads, default=0) or 1.0  # with none seen yet, that of single events
        dispersion = spread / count if count and total >= 0 else np.nan
        return cls(float(ratio(total, count)), dispersion)

    def bounds(self, z: float) -> tuple[float, float]:
        shift = z**2 * self.dispersion / 2
        high = self.mean + shift + np.sqrt(shift * (2 * self.mean + shift))
        return (self.mean**2 / high if high else 0.0), high

    def estimate(self) -> Estimate:
        return Estimate(self.mean, *map(float, self.bounds(float(boundary(_variance(self))))))


def _spread(sums: np.ndarray) -> float:
    """Return the variance of the total over the total, which is 1 for events that come one by one."""
    (values, counts), groups = sums, np.count_nonzero(sums[1])
    residuals = values - counts * values.sum() / counts.sum()
    return float(residuals @ residuals / values.sum() * groups / max(groups - 1, 1))


def _variance(*rates: Rate) -> float:
    """Return the variance of the log of a rate, or of two rates' ratio if they do not differ."""
    mean = np.mean([rate.mean for rate in rates])
    return float(sum(ratio(rate.dispersion, max(mean + rate.dispersion, 1e-300)) for rate in rates))


@dataclass(frozen=True)
class Contrast:
    """An arm against the control, with its part of the error rate."""

    control: Rate
    arm: Rate
    alpha: float

    @classmethod
    def of(cls, control: np.ndarray, arm: np.ndarray, comparisons: int = 1) -> "Contrast":
        pooled = np.hstack([control, arm])
        return cls(Rate.of(control, pooled), Rate.of(arm, pooled), ALPHA / comparisons)

    def change(self) -> Estimate:
        """Return arm / control − 1. While the control has nothing, it and its upper end are NaN."""
        z = float(boundary(_variance(self.control, self.arm), self.alpha))
        low, high = (
            _lowest_ratio(self.arm, self.control, z),
            ratio(1, _lowest_ratio(self.control, self.arm, z)),
        )
        return Estimate(float(ratio(self.arm.mean, self.control.mean)) - 1, low - 1, float(high) - 1)

    def growth_needed(self) -> tuple[float, float]:
        """Return the largest usual lift that is not yet in reach, and how many times the users it takes."""
        times = np.geomspace(1, 1e6, 3000)
        variances = _variance(self.control, self.arm) / times
        in_reach = (boundary(variances, self.alpha) + _POWER) * np.sqrt(variances)
        lift = next((lift for lift in _LIFTS if np.log1p(lift) < in_reach[0]), _LIFTS[-1])
        return lift, float(times[np.argmax(in_reach <= np.log1p(lift))])


def _lowest_ratio(top: Rate, bottom: Rate, z: float) -> float:
    """Return the lower end of a ratio's interval, from those of its two terms (the MOVER method)."""
    low, high, product = top.bounds(z)[0], bottom.bounds(z)[1], top.mean * bottom.mean
    above, below = low * (2 * top.mean - low), high * (2 * bottom.mean - high)
    return float(above and above / (product + np.sqrt(max(product**2 - above * below, 0))))


def departs(counts: np.ndarray, shares: np.ndarray) -> bool:
    """Tell whether the arms' numbers of users are further from their shares than chance allows."""
    prior = _SPLIT_PRIOR * shares
    mixture = (gammaln(prior + counts) - gammaln(prior)).sum()
    mixture -= gammaln(prior.sum() + counts.sum()) - gammaln(prior.sum())
    return bool(mixture - counts @ np.log(shares) > -np.log(_SPLIT_ALPHA))

"""Sums over users, one number an item. Those of different users add up."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from broaden.data.feedback import Feedback
from broaden.data.histories import Histories
from broaden.data.trend import Trend

Total = Callable[[Histories, Feedback], np.ndarray]


def _of_ratings(amount: Callable[[np.ndarray, Feedback], np.ndarray]) -> Total:
    def total(histories: Histories, feedback: Feedback) -> np.ndarray:
        rated = histories.rated()
        return np.bincount(rated.columns, amount(rated.values, feedback), rated.width)

    return total


TOTALS: dict[str, Total] = {
    "seen": lambda all_, _: np.bincount(all_.items, minlength=all_.n_items),
    "likers": lambda all_, _: np.bincount(all_.liked().columns, minlength=all_.n_items),
    "likings": lambda all_, _: np.bincount(all_.items, all_.weights.clip(0, 1), all_.n_items),
    "raters": _of_ratings(lambda ratings, _: np.ones_like(ratings)),
    "high_raters": _of_ratings(lambda ratings, feedback: ratings >= np.float32(feedback.like_from)),
    "ratings": _of_ratings(lambda ratings, _: ratings),
    "absolute_ratings": _of_ratings(lambda ratings, _: np.abs(ratings)),
    "squared_ratings": _of_ratings(lambda ratings, _: np.square(ratings, dtype=np.float64)),
}


@dataclass(frozen=True, eq=False)
class Totals:
    """Each item's sums over users, kept in place of histories that no one machine holds."""

    users: int
    by_item: dict[str, np.ndarray]  # float64, for each of TOTALS
    trend: Trend | None = None  # where the histories have usable times
    stopped: np.ndarray | None = None  # bool, where they have a trend

    @classmethod
    def of(cls, histories: Histories, feedback: Feedback) -> "Totals":
        sums = {name: total(histories, feedback).astype(np.float64) for name, total in TOTALS.items()}
        return cls(len(histories), sums)

    def __add__(self, other: "Totals") -> "Totals":
        sums = {name: own + other.by_item[name] for name, own in self.by_item.items()}
        return Totals(self.users + other.users, sums)

    def padded(self, n_items: int) -> "Totals":
        sums = {name: np.pad(own, (0, n_items - len(own))) for name, own in self.by_item.items()}
        stopped = (
            None
            if self.stopped is None
            else np.append(self.stopped, np.ones(n_items - len(self.stopped), bool))
        )
        return replace(self, by_item=sums, trend=self.trend and self.trend.padded(n_items), stopped=stopped)

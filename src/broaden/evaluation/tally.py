"""An audit's sums for some of the users. Tallies of different users add up to that of them all."""

import zlib
from collections import Counter
from dataclasses import dataclass

import numpy as np

from broaden.data.ids import Ids
from broaden.metrics.intervals import GROUPS, resampled_ratio


@dataclass(frozen=True, eq=False)
class Tally:
    """Its size depends on the catalogue alone."""

    sums: dict[str, np.ndarray]  # for each metric, 2 × GROUPS: what it is the ratio of, by group of users
    shown: np.ndarray  # how many lists show each item
    counts: Counter[str]  # of lists, of users who were left out, and so on

    def __add__(self, other: "Tally") -> "Tally":
        sums = self.sums | {name: part + self.sums.get(name, 0) for name, part in other.sums.items()}
        return Tally(sums, self.shown + other.shown, self.counts + other.counts)

    def resampled(self, name: str) -> np.ndarray:
        """A metric on all users, followed by its value on each bootstrap resample."""
        return resampled_ratio(*self.sums[name])


def groups_of(users: Ids) -> np.ndarray:
    """A user's bootstrap group follows from the id alone, so intervals do not depend on the partitioning."""
    hashes = map(zlib.crc32, map(str.encode, users.texts(np.arange(len(users)))))
    return np.fromiter(hashes, np.int64, len(users)) % GROUPS


def group_sums(groups: np.ndarray, tops: np.ndarray, bottoms: np.ndarray | int = 1) -> np.ndarray:
    """A tally's entry for the mean of `tops`, or their sum over that of `bottoms`. NaN is left out."""
    judged = ~np.isnan(tops)
    return np.stack([np.bincount(groups, np.where(judged, part, 0), GROUPS) for part in (tops, bottoms)])

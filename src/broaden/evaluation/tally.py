"""The sums from which every metric and its interval follow. Tallies of different users add up."""

import zlib
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from broaden.evaluation.judge import Judge
from broaden.evaluation.measures import Exposure, Listed
from broaden.metrics.intervals import GROUPS, resampled_ratio
from broaden.metrics.slots import ratio

Figures = dict[str, np.ndarray]  # each metric as settings × (its value, and then that of each resample)


@dataclass(frozen=True, eq=False)
class Tally:
    """One setting's lists. But for `per_user`, which a sum drops, its size depends on the catalogue alone."""

    sums: dict[str, np.ndarray]  # for each metric, 2 × GROUPS: what it is the ratio of, by group of users
    exposure: Exposure
    has: set[str]  # what was known of the lists
    counts: Counter[str] = field(default_factory=Counter)  # of the users who were left out, and the like
    per_user: dict[str, np.ndarray] = field(default_factory=dict)

    def __add__(self, other: "Tally") -> "Tally":
        sums = self.sums | {name: part + self.sums.get(name, 0) for name, part in other.sums.items()}
        return Tally(sums, self.exposure + other.exposure, self.has | other.has, self.counts + other.counts)


def tallies(listed: Listed, values: dict[str, Any]) -> list[Tally]:
    """Return each setting's tally of `values`, which are as `Listed.values` gives them."""
    users, found = listed.split.ids, []
    # A user's group follows from the id alone, so intervals do not depend on how the users were parted.
    hashes = map(zlib.crc32, map(str.encode, users.texts(np.arange(len(users)))))
    groups = np.fromiter(hashes, np.int64, len(users)) % GROUPS
    ratios = {name: one if isinstance(one, tuple) else (one, ~np.isnan(one)) for name, one in values.items()}
    for setting, hits in enumerate(listed.hits):
        own = {name: (np.nan_to_num(top[setting]), bottom[setting]) for name, (top, bottom) in ratios.items()}
        sums = {name: np.stack([np.bincount(groups, part, GROUPS) for part in own[name]]) for name in own}
        exposure = Exposure.of(hits, len(listed.judge.data.items))
        found.append(Tally(sums, exposure, listed.has, per_user={name: ratio(*own[name]) for name in own}))
    return found


def figures(judge: Judge, *folds: list[Tally], names: Collection[str] | None = None) -> Figures:
    """Work "accuracy" and the named metrics, or all, out from each fold's tallies, one a setting.

    The folds' users are pooled and resampled. Resampling would bias the metrics of all the lists together,
    so those have a value alone, which is the folds' mean.
    """
    pooled = [reduce(add, parts) for parts in zip(*folds, strict=True)]
    found = {
        name: resampled_ratio(*np.stack([tally.sums[name] for tally in pooled], axis=1))
        for name in pooled[0].sums
        if names is None or name in ("accuracy", *names)
    }
    overall = [[tally.exposure.figures(judge, tally.has, names) for tally in fold] for fold in folds]
    for name in overall[0][0]:
        values = np.array([[[row[name]] for row in fold] for fold in overall])
        found[name] = values[0] if len(folds) == 1 else values.mean(axis=0)
    return found


def accuracy_of(judge: Judge, *folds: list[Tally]) -> np.ndarray:
    """Return the accuracy alone, as `figures` gives it."""
    return figures(judge, *folds, names=())["accuracy"]


def change_of(resampled: np.ndarray) -> np.ndarray:
    """Return each setting's change from the first, which is the plain one, as a share."""
    return ratio(resampled, resampled[0]) - 1


def errors_of(resampled: np.ndarray) -> np.ndarray:
    """Return each row's standard error; 0 for a metric that is not resampled."""
    return np.nan_to_num(resampled - resampled[:, :1]).std(axis=1)

"""Runs and scores one ranker's lists for users whose held-out items are known."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from broaden import metrics
from broaden._numeric.compute import parallel
from broaden._numeric.lazy import Lazy
from broaden._numeric.sparse import Sparse
from broaden._numeric.top_k import top
from broaden.data.catalogue import Catalogue
from broaden.data.settings import Settings
from broaden.evaluation.judge import Judge
from broaden.pipeline.calibration import pool_depth
from broaden.pipeline.fitted import Fitted
from broaden.pipeline.learned import Example, Learned, Signals
from broaden.pipeline.plan import Plan, make_plan
from broaden.pipeline.relevance import by_rank
from broaden.pipeline.requests import Requests
from broaden.pipeline.run import Rankings, kept_candidates, run_all
from broaden.pipeline.sources import GivenScores, Source

Calibrate = Callable[[Learned | None], Fitted]


@dataclass(frozen=True, eq=False)
class Trial:
    calibrate: Calibrate
    fitted: Fitted
    source: Source
    best: Lazy[GivenScores]  # each user's pool, since scoring again for each setting would be slow
    requests: Requests
    relevant: Sparse  # one row a history
    users: np.ndarray  # their codes, by which trials on different folds are paired
    values: np.ndarray | None  # what a hit on each item is worth, in place of nDCG
    graded: bool = False  # whether the values of `relevant` are grades
    rankings: Rankings = field(default_factory=dict)  # of the pools

    @classmethod
    def of(cls, calibrate: Calibrate, source: Source, requests: Requests, *truth: Any) -> "Trial":
        """Return the trial with no learned relevance. `truth` is the fields from `relevant` on."""
        fitted = calibrate(None)
        return cls(
            calibrate, fitted, source, Lazy(lambda: _pools(fitted, source, requests)), requests, *truth
        )

    def lists(self, settings: Settings) -> np.ndarray:
        plan = self._plan(settings)
        if plan.depth > pool_depth(self.fitted.calibration.own_scores):
            return run_all(self.source, self.requests, [plan])[0].items
        return run_all(self.best.get(), self.requests, [plan], self.rankings)[0].items

    def accuracies(self, settings: list[Settings]) -> np.ndarray:
        """Return settings × users, from all the scores, since the pools were cut under the stored rules."""
        found = run_all(self.source, self.requests, [self._plan(each) for each in settings])
        return np.stack([self.accuracy(lists.items) for lists in found])

    def _plan(self, settings: Settings) -> Plan:
        return self.fitted.plan(replace(settings, repeats=self.fitted.defaults.get("repeats")))

    def accuracy(self, lists: np.ndarray) -> np.ndarray:
        hits = metrics.Hits.of(lists, self.relevant, self.graded)
        return hits.ndcg() if self.values is None else hits.value(self.values)

    def ild(self, lists: np.ndarray) -> np.ndarray:
        return metrics.Distances.of_behaviour(self.fitted.data.histories).within(lists).ild

    def counts(self, lists: np.ndarray) -> np.ndarray:
        return metrics.exposure_counts(lists, len(self.fitted.data.items))

    def learning(self, learned: Learned | None) -> "Trial":
        return replace(self, fitted=self.calibrate(learned))

    def examples(self, n: int) -> list[Example]:
        """Return what each candidate would have added to its user's accuracy."""
        ideals = np.cumsum(1 / np.log2(np.arange(n) + 2))

        def example(span: tuple[int, int]) -> Example:
            histories, relevant = self.requests.histories.span(*span), self.relevant.take(np.arange(*span))
            best = by_rank(
                top(pools.score(histories, span[0]), 2**31), self.fitted.calibration.rank_profile.get()
            )
            found = metrics.Hits.of(best.items, relevant).found
            if self.values is None:
                worth = found / ideals[np.clip(relevant.sizes, 1, n) - 1, None]
            else:
                worth = found * np.nan_to_num(self.values)[best.items]
            return Signals(best.items, best, histories, popularity), worth.astype(np.float32)

        pools, popularity = self.best.get(), self.fitted.calibration.popularity.get()
        return parallel(example, pools.blocks(self.requests.histories))


def _pools(fitted: Fitted, source: Source, requests: Requests) -> GivenScores:
    plan = make_plan(fitted.calibration, fitted.settings({}))
    return kept_candidates(
        source, requests, replace(plan, depth=max(plan.depth, pool_depth(fitted.calibration.own_scores)))
    )


@dataclass(frozen=True, eq=False)
class Trials:
    """Each stage's trials for a variant of the ranker. No held-out interaction is in two stages."""

    variants: list[dict]  # other parameters to try; the ranker as it was given is {}
    to_learn: Callable[[dict], list[Trial]]
    folds: int
    to_choose: Callable[[dict, int], Trial]
    to_confirm: Callable[[dict], Trial]
    judge: Judge
    catalogue: Catalogue  # all that is known of the items, which a trial on the past has only in part
    held_out_as: str  # what the choice is confirmed on


def by_user(trials: list[Trial], values: list[np.ndarray]) -> np.ndarray:
    """Return each user's mean over the trials, since one user's folds are not independent."""
    users = np.unique(np.concatenate([trial.users for trial in trials]), return_inverse=True)[1]
    return np.bincount(users, np.concatenate(values)) / np.bincount(users)

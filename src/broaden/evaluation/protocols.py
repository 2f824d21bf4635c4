"""Which candidates a user's list is drawn from, and what then counts as its accuracy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from broaden import metrics
from broaden._numeric.compute import parallel, spans
from broaden._numeric.scores import Scores
from broaden._numeric.sparse import Sparse, offsets_of, row_numbers
from broaden.data import arrow
from broaden.data.candidates import Candidates
from broaden.data.histories import Histories
from broaden.data.settings import Settings
from broaden.evaluation.splits import Split
from broaden.pipeline.fitted import Fitted
from broaden.pipeline.plan import Plan
from broaden.pipeline.requests import Requests
from broaden.pipeline.run import run_all
from broaden.pipeline.sources import GivenScores, PredictorScores, Source

DECOYS = 400


@dataclass(frozen=True, eq=False)
class Holdout:
    """A model fitted on the training side, and the users to try it on."""

    model: Fitted
    seen: Histories
    held_out: Histories
    relevant: Sparse
    seed: int = 0
    users: pa.Array | None = None  # their ids, for the rules that differ by user
    candidates: Candidates | None = None  # another ranker's, in place of the model's scores
    graded: bool = False

    @classmethod
    def of(cls, model: Fitted, split: Split, rows: np.ndarray, seed: int = 0) -> "Holdout":
        """Return the test of some of a split's users."""
        parts = split.seen.take(rows), split.held_out.take(rows), split.relevant.take(rows)
        candidates = None if split.candidates is None else split.candidates.take(rows)
        return cls(model, *parts, seed, split.ids.take(rows), candidates, split.graded)

    @property
    def requests(self) -> Requests:
        return Requests(self.seen, self.users)

    def plan(self, settings: Settings) -> Plan:
        if self.candidates is None or self.candidates.vectors is None:
            return self.model.plan(settings)
        return self.model.rerank(self.candidates, settings, self.requests).plan

    def source(self, settings: Settings) -> Source:
        """Return the scores. The rules in `settings` say which variants of a candidate may stand for it."""
        if self.candidates is None:
            return PredictorScores(self.model.own_predictor)
        return self.model.rerank(self.candidates, settings, self.requests).source

    def take(self, rows: np.ndarray) -> "Holdout":
        users = None if self.users is None else arrow.take(self.users, rows)
        parts = self.seen.take(rows), self.held_out.take(rows), self.relevant.take(rows)
        return Holdout(self.model, *parts, self.seed, users)


@dataclass(frozen=True, eq=False)
class Outcome:
    """Accuracy is Σ earned / Σ chances over the users."""

    lists: np.ndarray  # settings × users × N
    earned: np.ndarray  # settings × users
    chances: np.ndarray


def full_lists(test: Holdout, settings: Sequence[Any]) -> np.ndarray:
    plans = [test.plan(each) for each in settings]
    return np.stack([lists.items for lists in run_all(test.source(settings[0]), test.requests, plans)])


def rank_catalogue(test: Holdout, settings: Sequence[Any]) -> Outcome:
    """Every unseen item is a candidate; accuracy is nDCG."""
    stack = full_lists(test, settings)
    ndcg = np.stack(parallel(lambda lists: metrics.Hits.of(lists, test.relevant, test.graded).ndcg(), stack))
    return Outcome(stack, np.nan_to_num(ndcg), ~np.isnan(ndcg))


def rank_among_decoys(test: Holdout, settings: Sequence[Any]) -> Outcome:
    """Accuracy is sampled recall; diversity is still that of lists from the whole catalogue."""
    hits = sampled_hits(test, settings)
    return Outcome(full_lists(test, settings), hits, np.broadcast_to(test.relevant.sizes, hits.shape))


def rank_held_out(test: Holdout, settings: Sequence[Any]) -> Outcome:
    """Each user's own held-out items are the candidates; accuracy is precision-in-top-N."""

    def candidates(start: int, stop: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        block = test.held_out.span(start, stop)
        return np.arange(stop - start), block.offsets, block.items

    stack = _rank_candidates(test, settings, candidates)
    earned = np.stack([metrics.Hits.of(lists, test.relevant).found.sum(axis=1) for lists in stack])
    return Outcome(stack, earned, (stack >= 0).sum(axis=2))


def sampled_hits(test: Holdout, settings: Sequence[Any]) -> np.ndarray:
    """Per setting and user, how many relevant items get listed when each competes with DECOYS unrated ones.

    This is the protocol of Cremonesi, Koren & Turrin 2010. A small catalogue gives all its unrated items.
    """
    users = np.flatnonzero(test.relevant.sizes)
    cases, n_items = test.take(users), test.seen.n_items

    def candidates(start: int, stop: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rng, rows, pools = np.random.default_rng([test.seed, start]), [], []
        for user in range(start, stop):
            rated = np.append(
                cases.seen.span(user, user + 1).items, cases.held_out.span(user, user + 1).items
            )
            for target in cases.relevant.columns[slice(*cases.relevant.offsets[user : user + 2])]:
                drawn = rng.choice(n_items, min(n_items, DECOYS + len(rated)), replace=False)
                # Shuffled, so that a tie in score favours neither the target nor the decoys.
                pools.append(rng.permutation(np.append(drawn[~np.isin(drawn, rated)][:DECOYS], target)))
                rows.append(user - start)
        return np.array(rows), offsets_of(np.array([len(pool) for pool in pools])), np.concatenate(pools)

    if not len(users):
        return np.zeros((len(settings), len(test.seen)))
    found = (_rank_candidates(cases, settings, candidates) == cases.relevant.columns[:, None]).any(axis=2)
    owners = row_numbers(test.relevant.offsets)
    return np.stack([np.bincount(owners, hits, len(test.seen)) for hits in found])


def _rank_candidates(
    test: Holdout,
    settings: Sequence[Any],
    candidates: Callable[[int, int], tuple[np.ndarray, np.ndarray, np.ndarray]],
) -> np.ndarray:
    """`candidates` gives a span of users' pools: the user of each within the span, offsets and items."""
    model, n_items = test.model, test.seen.n_items
    plans = [model.plan(replace(setting, fallback=False)) for setting in settings]

    def work(span: tuple[int, int]) -> np.ndarray:
        block = test.seen.span(*span)
        rows, offsets, items = candidates(*span)
        values = model.own_predictor.score(block).matrix(n_items)[rows[row_numbers(offsets)], items]
        source = GivenScores(Scores(offsets, values, items.astype(np.int32)))
        users = None if test.users is None else arrow.take(test.users, span[0] + rows)
        return np.stack([lists.items for lists in run_all(source, Requests(block.take(rows), users), plans)])

    return np.concatenate(
        parallel(work, spans(len(test.seen), model.own_predictor.block_size(n_items))), axis=1
    )


@dataclass(frozen=True)
class Protocol:
    run: Callable[[Holdout, Sequence[Any]], Outcome]
    accuracy: str  # what the figure is called
    held_out: float | None  # the share that is held out, unless the user or else the split says
    description: str


PROTOCOLS = {
    "full": Protocol(rank_catalogue, "nDCG", None, "Each list was drawn from the whole catalogue."),
    "sampled": Protocol(
        rank_among_decoys,
        "sampled recall",
        0.014,
        f"For accuracy, each liked held-out item competed with up to {DECOYS} unrated ones.",
    ),
    "held-out": Protocol(
        rank_held_out, "precision-in-top-N", 0.4, "Each list was drawn from the user's own held-out items."
    ),
}

"""An `Experiment` is a split, and the lists of any setting on it under one of the protocols."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from broaden import metrics
from broaden._numeric.compute import parallel, spans
from broaden._numeric.scores import Scores
from broaden._numeric.sparse import offsets_of, row_numbers
from broaden.data.dataset import Dataset
from broaden.data.histories import Histories
from broaden.data.settings import Settings
from broaden.evaluation.judge import Judge
from broaden.evaluation.measures import Listed
from broaden.evaluation.splits import Split
from broaden.evaluation.tally import Tally, tallies
from broaden.pipeline.fitted import Call, Fitted, fit_model
from broaden.pipeline.requests import Requests
from broaden.pipeline.run import run_all
from broaden.pipeline.sources import GivenScores
from broaden.predictors.base import Predictor, RatingPredictor

DECOYS = 400
_SLOTS_AT_ONCE = 30_000_000

Pools = tuple[np.ndarray, np.ndarray, np.ndarray]  # the user of each within a span, offsets and items


@dataclass(frozen=True)
class Protocol:
    accuracy: str  # what the figure is called
    held_out: float | None  # the share that is held out, unless the user or else the split says
    description: str


PROTOCOLS = {
    "full": Protocol("nDCG", None, "Each list was drawn from the whole catalogue."),
    "sampled": Protocol(
        "sampled recall",
        0.014,
        f"For accuracy, each liked held-out item competed with up to {DECOYS} unrated ones.",
    ),
    "held-out": Protocol(
        "precision-in-top-N", 0.4, "Each list was drawn from the user's own held-out items."
    ),
}


@dataclass(frozen=True, eq=False)
class Experiment:
    """A ranker that has seen only the training side of a split, and the split's users to try it on."""

    model: Fitted
    split: Split
    seed: int = 0
    protocol: str = "full"
    accuracy: str = "ndcg"  # the metric that a budget counts, under the full protocol

    def measure(
        self,
        settings: Sequence[Settings],
        judge: Judge,
        names: Collection[str] | None = None,
        near_duplicate_from: float = np.inf,
    ) -> list[Tally]:
        """Return each setting's tally of "accuracy" and the named metrics, or of all."""
        found, rows = [], len(self.split.seen)
        for start, stop in spans(len(settings), max(_SLOTS_AT_ONCE // (rows * settings[0].n), 1)):
            batch = settings[start:stop]
            found += self.tallies(batch, self.lists(batch), judge, names, near_duplicate_from)
        return found

    def tallies(
        self,
        settings: Sequence[Settings],
        stack: np.ndarray,
        judge: Judge,
        names: Collection[str] | None = None,
        near_duplicate_from: float = np.inf,
    ) -> list[Tally]:
        """Return each setting's tally from its lists in `stack`, which are made already."""
        listed = Listed(judge, self.split, stack, near_duplicate_from)
        values = listed.values(None if names is None else [self.accuracy, *names])
        accuracy = values[self.accuracy]
        if self.protocol == "sampled":
            accuracy = self.sampled_hits(settings), np.tile(self.split.relevant.sizes, (len(stack), 1))
        elif self.protocol == "held-out":
            accuracy = np.stack([hits.found.sum(axis=1) for hits in listed.hits]), (stack >= 0).sum(axis=2)
        return tallies(listed, {"accuracy": accuracy} | values)

    def lists(self, settings: Sequence[Settings]) -> np.ndarray:
        """Return settings × users × N, from one pass of scoring."""
        if self.protocol == "held-out":
            return self.held_out_lists(settings)
        calls = list(map(self.call, settings))
        found = run_all(calls[0].source, calls[0].requests, [call.plan for call in calls])
        return np.stack([lists.items for lists in found])

    def call(self, settings: Settings) -> Call:
        """Return the call that `recommend` or `rerank` would make for the split's users."""
        requests = Requests(self.split.seen, self.split.ids.values)
        if self.split.candidates is None:
            return self.model.recommend(requests, self.model.plan(settings))
        return self.model.rerank(self.split.candidates, settings, requests)

    def held_out_lists(self, settings: Sequence[Settings]) -> np.ndarray:
        """Return the lists that are drawn from each user's own held-out items."""

        def pools(start: int, stop: int) -> Pools:
            block = self.split.held_out.span(start, stop)
            return np.arange(stop - start), block.offsets, block.items

        return self._ranked(self.split, settings, pools)

    def sampled_hits(self, settings: Sequence[Settings]) -> np.ndarray:
        """Count each user's hits under each setting, when every one competes with DECOYS unrated items.

        This is the protocol of Cremonesi, Koren & Turrin 2010. A small catalogue gives all its unrated items.
        """
        relevant, n_items = self.split.relevant, self.split.seen.n_items
        if not len(relevant.columns):
            return np.zeros((len(settings), len(relevant)))
        cases = self.split.take(np.flatnonzero(relevant.sizes))

        def pools(start: int, stop: int) -> Pools:
            rng, rows, found = np.random.default_rng([self.seed, start]), [], []
            for user in range(start, stop):
                rated = np.concatenate(
                    [one.span(user, user + 1).items for one in (cases.seen, cases.held_out)]
                )
                for target in cases.relevant.columns[slice(*cases.relevant.offsets[user : user + 2])]:
                    drawn = rng.choice(n_items, min(n_items, DECOYS + len(rated)), replace=False)
                    # Shuffled, so that a tie in score favours neither the target nor the decoys.
                    found.append(rng.permutation(np.append(drawn[~np.isin(drawn, rated)][:DECOYS], target)))
                    rows.append(user - start)
            return np.array(rows), offsets_of(np.array([len(pool) for pool in found])), np.concatenate(found)

        listed = (self._ranked(cases, settings, pools) == relevant.columns[:, None]).any(axis=2)
        return np.stack([np.bincount(row_numbers(relevant.offsets), hits, len(relevant)) for hits in listed])

    def _ranked(
        self, split: Split, settings: Sequence[Settings], pools: Callable[[int, int], Pools]
    ) -> np.ndarray:
        """Return settings × pools × N, where `pools` gives the candidates of a span of the split's users."""
        predictor, n_items = self.model.own_predictor, split.seen.n_items
        plans = [self.model.plan(replace(setting, fallback=False)) for setting in settings]

        def work(span: tuple[int, int]) -> np.ndarray:
            block, (rows, offsets, items) = split.seen.span(*span), pools(*span)
            values = predictor.score(block).matrix(n_items)[rows[row_numbers(offsets)], items]
            source = GivenScores(Scores(offsets, values, items.astype(np.int32)))
            requests = Requests(block.take(rows), split.ids.take(span[0] + rows))
            return np.stack([lists.items for lists in run_all(source, requests, plans)])

        return np.concatenate(parallel(work, spans(len(split.seen), predictor.block_size(n_items))), axis=1)

    def baselines(self, repeats: bool) -> dict[str, "Experiment"]:
        """Return the same experiment with each of the simplest recommenders that the data allow."""
        train = self.split.train
        names = {"popular": train.has_interactions, "trending": train.trend}
        models = {name: fit_model(train, name) for name, is_allowed in names.items() if is_allowed}
        if models and repeats:
            models["repeats"] = replace(models["popular"], predictor=_MostTaken())
        split = replace(self.split, candidates=None)
        return {name: replace(self, model=model, split=split) for name, model in models.items()}

    def rating_errors(self) -> dict[str, float]:
        """Return a rating predictor's errors on the held-out ratings; no dial changes them."""
        data = self.split.train
        ratings = self.split.held_out.among(len(data.items)).rated()
        if not isinstance(self.model.predictor, RatingPredictor) or not len(ratings.values):
            return {}
        predicted = self.model.predictor.predict(
            self.split.seen, row_numbers(ratings.offsets), ratings.columns
        )
        decisions = metrics.rating_decisions(predicted, ratings.values, data.feedback.like_from)
        return metrics.rating_errors(predicted, ratings.values, data.feedback.scale) | decisions


class _MostTaken(Predictor):
    """The baseline for repeats: a user's own items, by how often they took each, and then by how lately."""

    name: ClassVar[str] = "repeats"

    @classmethod
    def fit(cls, data: Dataset, seed: int) -> Self:
        return cls()

    def score(self, histories: Histories) -> Scores:
        counts = histories.weights if histories.recurrence is None else histories.recurrence[:, 0]
        lately = 0 if histories.times is None else histories.times.argsort().argsort() / (len(counts) + 1)
        return Scores(histories.offsets, (counts + lately).astype(np.float32), histories.items.copy())

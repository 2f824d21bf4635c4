"""Karakaya 2012, section 4: ClusDiv against bounded random selection, under three predictors."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from broaden import metrics
from broaden.data.dataset import Dataset
from broaden.data.settings import Settings
from broaden.evaluation.experiment import PROTOCOLS, Experiment
from broaden.evaluation.papers.datasets import Study
from broaden.evaluation.splits import random_split
from broaden.metrics.slots import ratio
from broaden.model import fit

_KNN = {"measure": "cosine", "normalisation": "mean"}
PREDICTORS: dict[str, dict[str, Any]] = {"item-knn": _KNN, "user-knn": _KNN, "svd": {}}


@dataclass(frozen=True, eq=False)
class Sweep:
    """One method's metrics at each step from the plain lists, as steps × (all users, then resamples)."""

    steps: list[int]  # the cap th, or the bound B
    recall: np.ndarray
    ild: np.ndarray
    novelty: np.ndarray
    user_ild: np.ndarray  # steps × users


@dataclass(frozen=True, eq=False)
class Run:
    study: Study
    predictor: str
    cases: int  # the high held-out ratings that recall counts
    clusdiv: Sweep
    random: Sweep


def describe(data: Dataset) -> dict[str, float]:
    """A data set's column in Tables 4.1 and 4.2."""
    mean, spread = metrics.Distances.of_behaviour(data.histories).over_all_pairs()
    return {"users": len(data.users), "items": len(data.items), "mean": mean, "sd": spread}


def run_study(study: Study, data: Dataset, predictor: str) -> Run:
    """Sweep ClusDiv and random selection on one data set under one predictor.

    Diversity and novelty are those of every user's list from the whole catalogue, on the first split.
    """
    caps = list(range(study.n, 0, -1))
    bounds = [study.n, *(bound for bound in study.bounds if bound < len(data.items)), len(data.items)]
    hits, cases = np.zeros((len(caps) + len(bounds), len(data.users))), np.zeros(len(data.users))
    for seed in range(study.repeats):
        experiment = _experiment(study, data, predictor, seed)
        settings: list[Settings] = [
            *(Settings(n=study.n, method="clusdiv", cluster_cap=cap) for cap in caps),
            *(Settings(n=study.n, method="random", bound=bound, seed=seed) for bound in bounds),
        ]
        hits += experiment.sampled_hits(settings)
        cases += experiment.split.relevant.sizes
        if not seed:
            stack = experiment.lists(settings)
            distances = metrics.Distances.of_behaviour(experiment.split.seen)

    user_ild, catalogue_distances = distances.within(stack).ild, distances.to_catalogue()
    user_novelty = np.stack(
        [metrics.list_mean(metrics.per_slot(lists, catalogue_distances)) for lists in stack]
    )
    recall = ratio(metrics.resampled_means(hits), metrics.resampled_means(cases))
    measured = recall, metrics.resampled_means(user_ild), metrics.resampled_means(user_novelty), user_ild
    clusdiv = Sweep(caps, *(values[: len(caps)] for values in measured))
    random = Sweep(bounds, *(values[len(caps) :] for values in measured))
    return Run(study, predictor, int(cases.sum()), clusdiv, random)


def _experiment(study: Study, data: Dataset, predictor: str, seed: int) -> Experiment:
    split = random_split(data, PROTOCOLS["sampled"].held_out, seed)
    # The thesis ranks every item, however few ratings it has.
    options: dict[str, Any] = PREDICTORS[predictor] | {"min_support": 0}
    model = fit(split.train, predictor=predictor, similarity="cosine", seed=seed, clusters=study.n, **options)
    return Experiment(model._fitted, split, seed)

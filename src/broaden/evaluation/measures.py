"""Measures lists against what the training interactions say about the items."""

import numpy as np

from broaden import metrics
from broaden._numeric.compute import parallel
from broaden._numeric.sparse import Sparse
from broaden.data.dataset import Dataset
from broaden.data.histories import Histories
from broaden.evaluation.exposure import exposure_figures
from broaden.evaluation.judge import Judge
from broaden.evaluation.values import item_values
from broaden.options import ItemValues


class ListMeasures:
    """The metrics of each list. `value` adds held-out value, and `full` the slower and rarer ones.

    Without interactions, the metrics that rest on them are left out.
    """

    def __init__(
        self, data: Dataset, value: ItemValues | None = None, full: bool = False, judge: Judge | None = None
    ) -> None:
        self.judge = judge or Judge.of(data)
        self.distances = metrics.Distances.of_behaviour(data.histories)
        self._content: dict[str, metrics.Distances] = {}
        if data.catalogue.has_categories:
            self._content["category_ild"] = metrics.Distances(data.catalogue.groups()[1])
        if data.catalogue.vectors is not None:
            self._content["vector_ild"] = metrics.Distances(
                Sparse.empty(len(data.items)), data.catalogue.vectors
            )
        self.popularity, n_users = metrics.audience(data.histories)
        if data.totals:
            self.popularity, n_users = data.total("seen").astype(np.int64), data.totals.users
        self.values = None if value is None else item_values(data, value)
        self.has_history = data.has_interactions
        self.full = full and self.has_history
        self._by_item = {}
        if self.has_history:
            self._by_item["novelty"] = metrics.self_information(self.popularity, n_users)
            self._by_item["long_tail"] = metrics.long_tail(self.popularity)
        if self.full:
            self._by_item["unseen_novelty"] = metrics.unseen_share(self.popularity, n_users)
            self._by_item["catalogue_distance"] = self.distances.to_catalogue()
            self._all_pairs = self.distances.over_all_pairs()

    def measure(
        self, stack: np.ndarray, seen: Histories, relevant: Sparse | None, graded: bool = False
    ) -> dict[str, np.ndarray]:
        """Return each metric as settings × users, for a `stack` of settings × users × N."""
        each = parallel(lambda lists: self._measure_one(lists, seen, relevant, graded), stack)
        found = self.judge.measure(stack, relevant)
        found |= {name: np.stack([one[name] for one in each]) for name in each[0]}
        diversity = self.distances.within(stack)
        found |= {"ild": diversity.ild, "min_distance": diversity.min_distance}
        found |= {name: distances.within(stack).ild for name, distances in self._content.items()}
        if self.full:
            found["z_diversity"] = metrics.z_diversity(diversity.ild, *self._all_pairs)
        return found

    def _measure_one(
        self, lists: np.ndarray, seen: Histories, relevant: Sparse | None, graded: bool
    ) -> dict[str, np.ndarray]:
        found = {}
        if relevant is not None:
            hits = metrics.Hits.of(lists, relevant, graded)
            found = {
                "ndcg": hits.ndcg(),
                "precision": hits.precision(),
                "recall": hits.recall(),
                "f1": hits.f1(),
                "hit_rate": hits.hit_rate(),
            }
            if self.has_history:
                found["serendipity"] = hits.serendipity(metrics.in_popular_list(lists, self.popularity, seen))
            if self.values is not None:
                found["value"] = hits.value(self.values)
            if self.full:
                found["auc"] = hits.auc(relevant.width - seen.sizes)
        for name, values in self._by_item.items():
            found[name] = metrics.list_mean(metrics.per_slot(lists, values))
        if self.full:
            found["history_distance"] = metrics.list_mean(self.distances.to_history(lists, seen.liked()))
        return found


def catalogue_metrics(
    data: Dataset, counts: np.ndarray, n_lists: int, reach_by: str | None = None
) -> dict[str, float]:
    """Return what all the lists together do with the catalogue, from how many of them show each item."""
    found = exposure_figures(data, counts, reach_by)
    return found | {"entropy": metrics.entropy(counts), "overlap": metrics.overlap(counts, n_lists)}

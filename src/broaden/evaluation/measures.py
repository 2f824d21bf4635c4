"""The table of metrics. A new row shows up in `audit`, `evaluate`, `tune`, Spark and their printed forms."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from broaden import metrics
from broaden._numeric.compute import parallel
from broaden.data.histories import Histories
from broaden.evaluation.judge import ROUNDING, Judge
from broaden.evaluation.splits import Split
from broaden.metrics import Hits
from broaden.metrics.slots import look_up


@dataclass(frozen=True, eq=False)
class Listed:
    """Some users' lists under each of several settings, with the work that their metrics share."""

    judge: Judge
    split: Split  # one row a user
    stack: np.ndarray  # settings × users × N
    near_duplicate_from: float

    def values(self, names: Collection[str] | None = None) -> dict[str, Any]:
        """Return the named `PerList` metrics, or all, where the data allow them."""
        return {name: one.measure(self) for name, one in allowed(PerList, self.has, names).items()}

    @cached_property
    def has(self) -> set[str]:
        """What is known, in the words of `Metric.needs`."""
        held_out = self.split.held_out
        known = {
            "held-out": len(held_out.items) > 0,
            "ratings": held_out.ratings is not None and bool(self.split.train.feedback.scale),
            "subtopics": self.split.subtopics is not None,
        }
        return self.judge.has | {name for name, is_known in known.items() if is_known}

    @cached_property
    def hits(self) -> list[Hits]:
        return parallel(lambda lists: Hits.of(lists, self.split.relevant, self.split.graded), self.stack)

    @cached_property
    def judged(self) -> metrics.Diversity:
        """Diversity by the judge's similarity."""
        return self.judge.likeness.distances.within(self.stack, self.near_duplicate_from - ROUNDING)

    @cached_property
    def raw(self) -> metrics.Diversity:
        """Diversity by the papers' distance."""
        return self.judge.distances.within(self.stack)

    def each(self, measure: Callable[[np.ndarray], Any]) -> np.ndarray:
        return np.stack(parallel(measure, self.stack))

    def mean_of(self, by_item: np.ndarray) -> np.ndarray:
        return self.each(lambda lists: metrics.list_mean(metrics.per_slot(lists, by_item)))

    def by_hits(self, measure: Callable[[Hits], np.ndarray]) -> np.ndarray:
        return np.where(self.split.is_judged, np.nan_to_num([measure(hits) for hits in self.hits]), np.nan)

    def by_subtopics(self, measure: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
        subtopics = self.split.subtopics
        assert subtopics is not None
        rows, (queries, items, kinds) = self.split.ids.encode(subtopics.users.values), subtopics.judgements.T
        places = np.append(np.argsort(subtopics.items.order()), -1)  # ties then fall by id, as in ndeval
        judgements = np.column_stack([rows[queries], places[items], kinds])[rows[queries] >= 0]
        found = np.nan_to_num(self.each(lambda lists: measure(places[lists], judgements)))
        return np.where(np.isin(np.arange(found.shape[1]), rows), found, np.nan)


@dataclass(frozen=True, eq=False)
class Exposure:
    """What lists do with each item. That of different users adds up."""

    lists: int
    shown: np.ndarray  # how many of them show it
    seen: np.ndarray  # the same, with each place under nDCG's discount
    taken: np.ndarray  # whether it was a hit in any

    @classmethod
    def of(cls, hits: Hits, n_items: int) -> "Exposure":
        shown = metrics.exposure_counts(hits.lists, n_items).astype(np.int32)
        seen = metrics.seen_exposure(hits.lists, n_items).astype(np.float32)
        taken = metrics.exposure_counts(hits.taken(), n_items) > 0
        return cls(int((hits.lists >= 0).any(axis=1).sum()), shown, seen, taken)

    def __add__(self, other: "Exposure") -> "Exposure":
        return Exposure(*(part + vars(other)[name] for name, part in vars(self).items()))

    def figures(self, judge: Judge, has: set[str], names: Collection[str] | None = None) -> dict[str, float]:
        """Return the named `Overall` metrics, or all, where the data allow them."""
        return {name: one.measure(self, judge) for name, one in allowed(Overall, has, names).items()}


@dataclass(frozen=True)
class Metric:
    """How a metric is measured and printed."""

    spec: str  # its format, as in `wording.shown`
    meaning: str  # may name a field of an audit, in braces
    measure: Callable[..., Any]
    needs: str = ""  # words of `Listed.has`
    label: str = ""  # those with one lead the reports
    traded: str = ""  # how its change is named in `Evaluation.table`, if it is there
    sign: int = 1  # −1 where lower is better

    def title(self, name: str) -> str:
        return self.label or name.replace("_", " ").capitalize()

    def change(self, name: str) -> str:
        """Return the column that holds its change from the plain lists."""
        return f"{name}_{self.traded}"


class PerList(Metric):
    """A metric that each list has.

    It takes a `Listed` to settings × users, NaN where it cannot say; or to two such, for a ratio of sums.
    """


class Overall(Metric):
    """A metric of all the lists together. It takes an `Exposure` and the `Judge` to one number."""


def _seen(x: Listed) -> tuple[np.ndarray, np.ndarray]:
    history = x.split.seen.preferences()
    return x.each(lambda lists: (look_up(lists, history) >= 0).sum(axis=1)), (x.stack >= 0).sum(axis=2)


def _history_distance(x: Listed) -> np.ndarray:
    liked = x.split.seen.liked()
    return x.each(lambda lists: metrics.list_mean(x.judge.distances.to_history(lists, liked)))


def _serendipity(x: Listed) -> np.ndarray:
    expected = dict(
        zip(x.hits, metrics.in_popular_list(x.stack, x.judge.audience[0], x.split.seen), strict=True)
    )
    return x.by_hits(lambda hits: hits.serendipity(expected[hits]))


def _half_life_utility(x: Listed) -> tuple[np.ndarray, ...]:
    rated, neutral = x.split.held_out.rated(), sum(x.split.train.feedback.scale or ()) / 2
    return tuple(x.each(lambda lists: metrics.half_life_utility(lists, rated, neutral)).swapaxes(0, 1))


SECTIONS: dict[str, dict[str, Metric]] = {
    "Variety within a list": {
        "seen_sameness": PerList(
            ".3f",
            "how like those above it an item is, with the top places counting most",
            lambda x: x.judged.seen_sameness,
            label="Seen sameness",
            traded="change",
            sign=-1,
        ),
        "interests_covered": PerList(
            "%",
            "of the {interests_by} that users went on to like",
            lambda x: metrics.interests_covered(x.stack, x.split.relevant, x.judge.likeness.interests),
            needs="held-out",
            label="Interests covered",
            traded="change",
        ),
        "sameness": PerList(
            ".3f",
            "mean similarity by {judged_by}",
            lambda x: 1 - x.judged.ild,
            label="Sameness",
            traded="change",
            sign=-1,
        ),
        "near_duplicates": PerList(
            "%",
            "of pairs have a similarity of {near_duplicate_from:.2f} or more",
            lambda x: x.judged.near_duplicates,
            label="Near-duplicates",
            traded="change",
            sign=-1,
        ),
        "barely_known": PerList(
            "%",
            "of slots go to items that together have 1% of the likes",
            lambda x: x.mean_of(x.judge.barely_known),
            needs="likes",
            label="Barely known items",
            traded="change",
            sign=-1,
        ),
        "ild": PerList(
            ".3f",
            "mean distance by raw behaviour, which rare items raise",
            lambda x: x.raw.ild,
            traded="gain",
        ),
        "min_distance": PerList(
            ".3f", "between the two most alike", lambda x: x.raw.min_distance, traded="gain"
        ),
        "category_ild": PerList(
            ".3f",
            "mean distance by category",
            lambda x: x.judge.by_category.within(x.stack).ild,
            needs="categories",
            traded="gain",
        ),
        "vector_ild": PerList(
            ".3f",
            "mean distance by your own vectors",
            lambda x: x.judge.by_vector.within(x.stack).ild,
            needs="vectors",
            traded="gain",
        ),
        "z_diversity": PerList(
            "+.2f",
            "SDs above two random items",
            lambda x: metrics.z_diversity(x.raw.ild, *x.judge.all_pairs),
            needs="full",
        ),
    },
    "Reach across the catalogue": {
        "seen_evenness": Overall(
            "#.3g",
            "1 if all items are seen equally, with the top places counting most",
            lambda x, _: metrics.evenness(x.seen),
            label="Seen evenness",
            traded="gain",
        ),
        "items_taken": Overall(
            ",.0f",
            "different items listed to someone who went on to take them",
            lambda x, _: int(x.taken.sum()),
            needs="held-out",
            label="Items taken",
            traded="gain",
        ),
        "items_shown": Overall(
            ",.0f",
            "different items in all the lists",
            lambda x, _: int((x.shown > 0).sum()),
            label="Items shown",
            traded="gain",
        ),
        "coverage": Overall(
            "%", "of the items are shown at all", lambda x, _: metrics.coverage(x.shown), traded="gain"
        ),
        "evenness": Overall(
            "#.3g", "1 if all are shown equally often", lambda x, _: metrics.evenness(x.shown), traded="gain"
        ),
        "coverage_on_offer": Overall(
            "%",
            "of the items still on offer are shown",
            lambda x, j: metrics.coverage(x.shown[~j.data.off_sale]),
        ),
        "evenness_on_offer": Overall(
            "#.3g",
            "evenness over the items still on offer",
            lambda x, j: metrics.evenness(x.shown[~j.data.off_sale]),
            traded="gain",
        ),
        "providers": Overall(",.0f", "in the item table", lambda _, j: len(j.providers.names), "providers"),
        "providers_shown": Overall(
            ",.0f",
            "providers with an item in some list",
            lambda x, j: int((j.providers.sums(x.shown) > 0).sum()),
            needs="providers",
            label="Providers shown",
        ),
        "provider_coverage": Overall(
            "%",
            "of the providers are shown at all",
            lambda x, j: metrics.coverage(j.providers.sums(x.shown)),
            needs="providers",
            traded="gain",
        ),
        "provider_evenness": Overall(
            "#.3g",
            "1 if all providers are shown equally often",
            lambda x, j: metrics.evenness(j.providers.sums(x.shown)),
            needs="providers",
            label="Provider evenness",
            traded="gain",
        ),
        "overlap": Overall(
            "%", "of a list is in another user's too", lambda x, _: metrics.overlap(x.shown, x.lists)
        ),
        "long_tail": PerList(
            "%",
            "of slots go beyond the top 20% of items",
            lambda x: x.mean_of(metrics.long_tail(x.judge.audience[0])),
            needs="history",
        ),
        "entropy": Overall(".2f", "of the shown item, in bits", lambda x, _: metrics.entropy(x.shown)),
    },
    "Novelty": {
        "novelty": PerList(
            ".2f",
            "bits; higher is less well known",
            lambda x: x.mean_of(metrics.self_information(*x.judge.audience)),
            needs="history",
        ),
        "unseen_novelty": PerList(
            "%",
            "of users have not met the item",
            lambda x: x.mean_of(metrics.unseen_share(*x.judge.audience)),
            needs="full",
        ),
        "catalogue_distance": PerList(
            ".3f", "from all other items", lambda x: x.mean_of(x.judge.distances.to_catalogue()), "full"
        ),
        "history_distance": PerList(".3f", "from the user's own liked items", _history_distance, "full"),
        "seen": PerList("%", "of slots repeat the history", _seen, "history"),
    },
    "Subtopics": {
        "alpha_ndcg": PerList(
            ".4f",
            "nDCG in which a repeated subtopic counts for less",
            lambda x: x.by_subtopics(partial(metrics.alpha_ndcg, alpha=x.split.subtopics.alpha)),
            needs="subtopics",
        ),
        "subtopic_recall": PerList(
            "%",
            "of a query's subtopics are in its list",
            lambda x: x.by_subtopics(metrics.subtopic_recall),
            needs="subtopics",
            label="Subtopic recall",
            traded="change",
        ),
    },
    "Accuracy": {
        "ndcg": PerList(".4f", "hits, weighted by rank, 0 to 1", lambda x: x.by_hits(Hits.ndcg), "held-out"),
        "precision": PerList(".2%", "of slots are hits", lambda x: x.by_hits(Hits.precision), "held-out"),
        "recall": PerList(
            ".2%",
            "of the liked held-out items are listed",
            lambda x: x.by_hits(Hits.recall),
            needs="held-out",
            traded="change",
        ),
        "f1": PerList(".2%", "precision and recall together", lambda x: x.by_hits(Hits.f1), "held-out"),
        "hit_rate": PerList("%", "of users get a hit", lambda x: x.by_hits(Hits.hit_rate), "held-out"),
        "serendipity": PerList(".2%", "of unexpected items are hits", _serendipity, "held-out history"),
        "value": PerList(
            ",.2f",
            "of a user's hits, summed",
            lambda x: x.by_hits(lambda hits: hits.value(x.judge.values)),
            needs="held-out values",
        ),
        "auc": PerList(
            ".3f",
            "unlisted items tie for last",
            lambda x: x.by_hits(lambda hits: hits.auc(x.split.relevant.width - x.split.seen.sizes)),
            needs="held-out full",
        ),
        "half_life_utility": PerList(".3f", "of the best possible", _half_life_utility, "ratings full"),
    },
}
METRICS = {name: metric for section in SECTIONS.values() for name, metric in section.items()}


def allowed(kind: type[Metric], has: set[str], names: Collection[str] | None = None) -> dict[str, Metric]:
    """Return the metrics of one kind, among `names` or all, that need no more than is known."""
    return {
        name: metric
        for name, metric in METRICS.items()
        if isinstance(metric, kind) and has >= set(metric.needs.split()) and (names is None or name in names)
    }


def measured(
    judge: Judge, lists: np.ndarray, names: Collection[str], near_duplicate_from: float | None = None
) -> dict[str, np.ndarray]:
    """Return the named metrics of lists whose users are unknown; NaN where one cannot be measured.

    Items past the judge's catalogue are skipped.
    """
    nobody, known = Histories.empty(len(lists), len(judge.data.items)), lists < len(judge.data.items)
    level = near_duplicate_from or judge.likeness.near_duplicate_from
    listed = Listed(judge, Split(judge.data, nobody, nobody), np.where(known, lists, -1)[None], level)
    values = listed.values(names) if lists.size else {}
    return {name: values[name][0] if name in values else np.full(len(lists), np.nan) for name in names}

"""Tallies lists a part of the users at a time, and works an audit's figures out from the total."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from broaden import metrics
from broaden._numeric.progress import notes
from broaden.data.dataset import Dataset
from broaden.data.histories import Histories
from broaden.data.ids import Ids
from broaden.errors import InputError
from broaden.evaluation.exposure import Labels, never_shown, provider_shares
from broaden.evaluation.judge import Judge
from broaden.evaluation.measures import ListMeasures, catalogue_metrics
from broaden.evaluation.splits import shared_entries
from broaden.evaluation.tables import Row, with_interval, without_nan
from broaden.evaluation.tally import Tally, group_sums, groups_of
from broaden.io.judgements import HeldOut, Subtopics
from broaden.io.lists import UserLists
from broaden.metrics.slots import look_up
from broaden.options import ItemValues

TOP = 10
Truth = HeldOut | tuple[Ids, Histories]


class Audit(dict[str, Any]):
    """A flat mapping of figures, `None` where one cannot be measured, with what dominates the lists."""

    def __init__(self, figures: Row) -> None:
        super().__init__(without_nan(figures))
        self.top_items: list[Row] = []
        self.top_categories: list[Row] = []
        self.providers: list[Row] = []  # with `reach_by`: all, by how much more they are shown than taken
        self._per_user: Callable[[], Any] = lambda: None

    @property
    def never_shown(self) -> list[Row]:
        """The providers that no list shows, with the most taken first."""
        return never_shown(self.providers)

    @property
    def per_user(self) -> Any:
        """A table of each user's metrics; `None` for an audit that was merged from tallies."""
        return self._per_user()


class Auditor:
    """Tallies any part of the users, and sums the total up. It can be pickled and sent to other machines."""

    def __init__(
        self,
        data: Dataset,
        value: ItemValues | None = None,
        full: bool = False,
        judge: Judge | None = None,
        reach_by: str | None = None,
    ) -> None:
        self.data, self.measures, self.reach_by = data, ListMeasures(data, value, full, judge), reach_by
        if reach_by is not None:
            Labels.of(data, reach_by)  # a wrong name should not wait for the tally

    def tally(self, lists: UserLists, held_out: Truth | None = None) -> Tally:
        """Sum up some users. Each one's list and held-out rows must come together, with the same `n`."""
        return self.measure(lists, held_out)[2]

    def measure(
        self, lists: UserLists, held_out: Truth | None, subtopics: Subtopics | None = None
    ) -> tuple[Ids, dict[str, np.ndarray], Tally]:
        """Return the users, each one's metrics, and their tally."""
        users, listed, later = lists.users, len(lists.codes), HeldOut(*held_out) if held_out else None
        for judged in (later, subtopics):  # someone with no list is missed, like someone with an empty one
            users = users if judged is None else users.joined(judged.users)[0]
        codes = np.pad(lists.codes, ((0, len(users) - listed), (0, 0)), constant_values=-1)
        groups, seen = groups_of(users), self.data.histories.take(self.data.users.encode(users.values))
        lengths = (codes >= 0).sum(axis=1)
        counts = Counter(
            lists=listed,
            short=int((lengths[:listed] < codes.shape[1]).sum()),
            strangers=int((seen.sizes[:listed] == 0).sum()) * self.measures.has_history,
        )
        sums = {"seen": group_sums(groups, (look_up(codes, seen.preferences()) >= 0).sum(axis=1), lengths)}
        relevant = None
        if later is not None:
            rows = later.users.encode(users.values)
            truth, relevant = later.histories.take(rows), later.relevant(self.data).take(rows)
            counts.update(
                in_common=int((rows[:listed] >= 0).sum()),
                unlisted=int((relevant.sizes[listed:] > 0).sum()),
                judged=int((relevant.sizes[:listed] > 0).sum()),
                held_out=len(truth.items),
                held_out_known=int((truth.items < seen.n_items).sum()),
                held_out_seen=int(shared_entries(truth, seen).sum()),
            )
            if self.measures.full and truth.ratings is not None and (scale := self.data.feedback.scale):
                utility = metrics.half_life_utility(codes, truth.rated(), neutral=sum(scale) / 2)
                sums["half_life_utility"] = group_sums(groups, *utility)
        measured = self.measures.measure(codes[None], seen, relevant, later is not None and later.graded)
        values = {name: one[0] for name, one in measured.items()}
        if subtopics is not None:
            values |= _by_subtopic(users, codes, len(self.data.items), subtopics)
            has_subtopics = ~np.isnan(values["alpha_ndcg"])
            counts.update(
                aimless=int((~has_subtopics[:listed]).sum()), unasked=int(has_subtopics[listed:].sum())
            )
            if not has_subtopics[:listed].any():
                raise InputError("no query with a list has a subtopic; do they use the same ids?")
        sums = {name: group_sums(groups, one) for name, one in values.items()} | sums
        return users, values, Tally(sums, metrics.exposure_counts(codes, len(self.data.items)), counts)

    def summary(self, tally: Tally, n: int, held_out: bool = False) -> Audit:
        """Refuse what would give a wrong number, note what was left out, and work the figures out."""
        self._check(tally, n, held_out)
        figures: Row = {"users": tally.counts["lists"], "n": n, "items": len(tally.shown), "ndcg": None}
        if held_out:
            figures["users_judged"] = tally.counts["judged"] + tally.counts["unlisted"]
        for name in tally.sums:
            figures |= with_interval(name, tally.resampled(name))
        if not self.measures.has_history:
            figures = {name: figure for name, figure in figures.items() if not name.startswith("seen")}
        figures |= self.measures.judge.about
        figures |= catalogue_metrics(self.data, tally.shown, tally.counts["lists"], self.reach_by)
        found = Audit(figures)
        found.top_items, found.top_categories = self._top_items(tally), self._top_categories(tally)
        found.update(top_item=found.top_items[0]["item"], top_item_share=found.top_items[0]["lists"])
        for top in found.top_categories[:1]:
            found.update(top_category=top["category"], top_category_share=top["slots"])
        if self.reach_by is not None:
            taken = self.measures.popularity
            found.providers = without_nan(
                provider_shares(self.data, self.reach_by, tally.shown, history=taken)
            )
            top = max(found.providers, key=lambda row: row["slots"])
            found.update(
                top_provider=top["provider"],
                top_provider_share=top["slots"],
                most_gained_provider=found.providers[0]["provider"],
                top_never_shown_provider=next((row["provider"] for row in found.never_shown), None),
            )
        return found

    def _check(self, tally: Tally, n: int, held_out: bool) -> None:
        counts, other = tally.counts, "history" if self.measures.has_history else "lists"
        if not tally.shown.any():
            raise InputError("there are no lists to audit")
        if held_out and not counts["in_common"]:
            raise InputError(
                "the lists and the held-out data have no user in common; do they use the same ids?"
            )
        if held_out and not counts["held_out_known"]:
            raise InputError(
                f"the held-out data and the {other} have no item in common; do they use the same ids?"
            )
        if held_out and not counts["judged"]:
            raise InputError(
                "no user with a list liked a held-out item; like_from sets the rating that counts"
            )
        if held_out and counts["held_out_seen"] == counts["held_out"] and not tally.sums["seen"][0].any():
            raise InputError("nothing is held out: the history holds all of those interactions too")
        counts = counts + Counter(
            unjudged=counts["lists"] - counts["judged"] if held_out else 0,
            vectorless=int(tally.shown[~self.measures.distances.known].astype(bool).sum())
            * self.measures.has_history,
        )
        for name, text in _NOTES.items():
            if counts[name]:
                notes.warning(f"{text.format(n=n)}: {counts[name]:,}")

    def _top_items(self, tally: Tally) -> list[Row]:
        top = np.argsort(-tally.shown, kind="stable")[: min(TOP, np.count_nonzero(tally.shown))]
        titles = self.data.catalogue.titles(top) or [""] * len(top)
        shares = (tally.shown[top] / tally.counts["lists"]).tolist()
        rows = zip(self.data.items.plain(top), titles, shares, strict=True)
        return [{"item": item, "title": title, "lists": share} for item, title, share in rows]

    def _top_categories(self, tally: Tally) -> list[Row]:
        """Return the leading categories' shares of the slots, the history and the catalogue."""
        if not self.data.catalogue.has_categories:
            return []
        labels = Labels.of(self.data, None)
        weights = {
            "slots": tally.shown,
            "history": self.measures.popularity,
            "catalogue": np.ones(len(tally.shown)),
        }
        shares = {name: labels.shares(weight) for name, weight in weights.items() if weight.any()}
        return [
            {"category": labels.names[label]} | {name: float(share[label]) for name, share in shares.items()}
            for label in np.argsort(-shares["slots"], kind="stable")[:TOP]
        ]


def _by_subtopic(users: Ids, lists: np.ndarray, known: int, subtopics: Subtopics) -> dict[str, np.ndarray]:
    queries, items, kinds = subtopics.judgements.T
    if len(items) and items.min() >= known:
        raise InputError("no item of the subtopics is a known one; do they use the same ids?")
    places = np.append(np.argsort(subtopics.items.order()), -1)  # ties then fall by id, as in ndeval
    judgements = np.column_stack([users.encode(subtopics.users.values)[queries], places[items], kinds])
    return {
        "alpha_ndcg": metrics.alpha_ndcg(places[lists], judgements, subtopics.alpha),
        "subtopic_recall": metrics.subtopic_recall(places[lists], judgements),
    }


_NOTES = {
    "short": "lists shorter than {n}, whose empty slots count as misses",
    "strangers": "users with a list but no history",
    "vectorless": "listed items with no ratings or likes, left out of distances",
    "unjudged": "users with a list but no liked held-out item, left out of accuracy",
    "unlisted": "users with a liked held-out item but no list, who count as misses",
    "aimless": "queries with a list but no subtopic, left out of α-nDCG and subtopic recall",
    "unasked": "queries with subtopics but no list, which count as 0",
    "held_out_seen": "held-out items that are in their user's history too, which only a repeat can hit",
}

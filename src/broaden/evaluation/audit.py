"""`audit`: measures anyone's lists against the history that they were made from."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, Unpack

import numpy as np

from broaden._numeric.progress import notes
from broaden.data.dataset import Dataset
from broaden.data.frames import kind_of
from broaden.data.histories import Histories
from broaden.data.ids import Ids
from broaden.data.reading import Reading, only_reading
from broaden.errors import InputError, check_number
from broaden.evaluation.judge import Judge, Labels, Likeness, never_shown
from broaden.evaluation.measures import Listed
from broaden.evaluation.splits import given_split, shared_entries
from broaden.evaluation.study import located, model_in
from broaden.evaluation.tables import Row, table_of_users, with_interval, without_nan
from broaden.evaluation.tally import Tally, figures, tallies
from broaden.io.interactions import read_dataset
from broaden.io.judgements import HeldOut, Subtopics, read_held_out, read_subtopics, read_without_history
from broaden.io.lists import UserLists, read_lists
from broaden.options import AuditOptions, ItemValues, Table
from broaden.reranking import Ranker
from broaden.store import is_store, open_store

__all__ = ["Audit", "Auditor", "audit"]

_TOP = 10
_OF_THE_CATALOGUE = "items", "coverage", "evenness", "seen_evenness", "coverage_on_offer", "evenness_on_offer"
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


def audit(
    lists: Table,
    history: Table | Ranker | None = None,
    held_out: Table | None = None,
    items: Table | None = None,
    *,
    vectors: Table | None = None,
    n: int | None = None,
    value: ItemValues | None = None,
    reach_by: str | None = None,
    subtopics: Table | None = None,
    alpha: float = 0.5,
    full: bool = False,
    new_items: bool = False,
    **options: Unpack[AuditOptions],
) -> Audit:
    """Measure any system's lists: how alike their items are, how much they show, and how accurate they are.

    Parameters
    ----------
    lists : path or table
        The columns user, item and rank, or a TREC run. Given an event store, it compares the service's arms.
    history : path, table or Model, optional
        The interactions that the lists were made from. Lists for queries have none.
    held_out : path or table, optional
        What users did next, or graded judgements such as TREC qrels, which adds accuracy.
    items, vectors : path or table, optional
        As for `fit`.
    n : int, optional
        Cut the lists to this length.
    value : str or mapping, optional
        A column of the items or the log, or each item's value, which adds held-out value, or the arms'.
    reach_by : str, optional
        An item column such as "seller", which adds those providers' coverage, evenness and shares.
    subtopics : path or table, optional
        The columns query, subtopic and item, or TREC diversity qrels, which adds α-nDCG and subtopic recall.
    alpha : float
        What a subtopic loses with each repeat, in α-nDCG.
    full : bool
        Add the slower and rarer metrics.
    new_items : bool
        Accept listed items that neither `history` nor `items` knows.
    **options
        How to read the tables; for an event store, also the `experiment`, `control` and `conversion`.

    Returns
    -------
    Audit
        A flat mapping of figures, with `top_items`, `top_categories`, `providers`, `never_shown`
        and `per_user`.

    Examples
    --------
    >>> broaden.audit(model.recommend(n=10), history="ratings.csv")["n"]
    10
    """
    model = model_in(history)
    log = history if model is None else model.data
    if is_store(lists):
        if n or full or any(given is not None for given in (held_out, reach_by, subtopics)):
            raise InputError(
                "an event store is judged by its own events: drop held-out, n, reach_by, subtopics and full"
            )
        return _audit_of_store(lists, log, items, vectors, value, dict(options))
    check_number("alpha", alpha, Real, 0, 1)
    reading = reading_of(options, value, held_out)
    has_catalogue = any(given is not None for given in (history, items, vectors))
    if not has_catalogue and held_out is None and subtopics is None:
        raise InputError("lists are measured against a history, items, held-out data or subtopics; give one")
    if history is None and held_out is not None:
        data = read_without_history(items, vectors, reading)
    else:
        data = read_dataset(log, items, vectors, reading)
    listed = read_lists(lists, data.items, n, reading, new_items or not has_catalogue)
    data = data.with_items(listed.items)
    auditor = Auditor(data, located(value, data, reading, log, held_out), full, reach_by=reach_by)
    truth = None if held_out is None else read_held_out(held_out, data, reading)
    aspects = None if subtopics is None else read_subtopics(subtopics, data.items, reading, alpha)
    users, tally = auditor.measure(listed, truth, aspects)
    result, kind = auditor.summary(tally, listed.codes.shape[1], truth is not None), kind_of(lists)
    if not has_catalogue:  # the listed items would pass for all that there are
        result.update(dict.fromkeys(_OF_THE_CATALOGUE))
    result._per_user = lambda: table_of_users(users.values, tally.per_user, kind)
    return result


def _audit_of_store(
    location: Any, history: Any, items: Any, vectors: Any, value: ItemValues | None, options: Row
) -> Audit:
    chosen = {name: options.pop(name, None) for name in ("experiment", "control", "conversion")}
    data = read_dataset(history, items, vectors, reading := only_reading("audit", options))
    with open_store(location) as store:
        from broaden.evaluation.arms import audit_store  # needs the serve extra

        return Audit(audit_store(store, Judge(data, located(value, data, reading, history)), **chosen))


def reading_of(options: Mapping[str, Any], value: ItemValues | None, held_out: Any) -> Reading:
    reading = only_reading("audit", options)
    if value is not None and held_out is None:
        raise InputError("value counts what the hits are worth, so it needs held-out interactions")
    return reading


class Auditor:
    """Tallies any part of the users, and sums the total up. It can be pickled and sent to other machines."""

    def __init__(
        self,
        data: Dataset,
        value: ItemValues | None = None,
        full: bool = False,
        likeness: Likeness | None = None,
        reach_by: str | None = None,
    ) -> None:
        self.data, self.judge = data, Judge(data, value, full, reach_by, likeness)

    def tally(self, lists: UserLists, held_out: Truth | None = None) -> Tally:
        """Sum up some users. Each one's list and held-out rows must come together, with the same `n`."""
        return replace(self.measure(lists, held_out)[1], per_user={})

    def measure(
        self, lists: UserLists, held_out: Truth | None, subtopics: Subtopics | None = None
    ) -> tuple[Ids, Tally]:
        """Return the users, and their tally with each one's metrics."""
        users, count, later = lists.users, len(lists.codes), HeldOut(*held_out) if held_out else None
        for judged in (later, subtopics):  # someone with no list is missed, like someone with an empty one
            users = users if judged is None else users.joined(judged.users)[0]
        codes = np.pad(lists.codes, ((0, len(users) - count), (0, 0)), constant_values=-1)
        split = given_split(self.data, later, users, subtopics)
        listed = Listed(self.judge, split, codes[None], self.judge.likeness.near_duplicate_from)
        (tally,) = tallies(listed, listed.values())
        marks = {
            "short": lists.codes[:, -1] < 0,
            "strangers": (split.seen.sizes[:count] == 0) & ("history" in listed.has),
            "in_common": split.held_out.sizes[:count] > 0,
            "with_hits": split.relevant.sizes[:count] > 0,
            "judged": split.is_judged,
            "unjudged": ~split.is_judged[:count] & (later is not None),
            "unlisted": split.is_judged[count:],
            "held_out": split.held_out.items >= 0,
            "held_out_known": split.held_out.items < split.seen.n_items,
            "held_out_seen": shared_entries(split.held_out, split.seen),
        }
        if subtopics is not None:
            asked = ~np.isnan(tally.per_user["alpha_ndcg"])
            marks |= {"aimless": ~asked[:count], "unasked": asked[count:]}
            if not asked[:count].any():
                raise InputError("no query with a list has a subtopic; do they use the same ids?")
            if not (subtopics.judgements[:, 1] < len(self.data.items)).any():
                raise InputError("no item of the subtopics is a known one; do they use the same ids?")
        return users, replace(tally, counts=Counter({name: int(one.sum()) for name, one in marks.items()}))

    def summary(self, tally: Tally, n: int, held_out: bool = False) -> Audit:
        """Refuse what would give a wrong number, note what was left out, and work the figures out."""
        self._check(tally, n, held_out)
        shown = tally.exposure.shown
        row: Row = {"users": tally.exposure.lists, "n": n, "items": len(shown), "ndcg": None}
        if held_out:
            row["users_judged"] = tally.counts["judged"]
        for name, (resampled,) in figures(self.judge, [tally]).items():
            row |= with_interval(name, resampled)
        found = Audit(row | self.judge.likeness.about)
        found.top_items, found.top_categories = (
            self._top_items(shown, row["users"]),
            self._top_categories(shown),
        )
        found.providers = without_nan(self.judge.provider_shares(shown, "history", self.judge.audience[0]))
        found.update(top_item=found.top_items[0]["item"], top_item_share=found.top_items[0]["lists"])
        for top in found.top_categories[:1]:
            found.update(top_category=top["category"], top_category_share=top["slots"])
        if found.providers:
            top = max(found.providers, key=lambda row: row["slots"])
            found.update(
                top_provider=top["provider"],
                top_provider_share=top["slots"],
                most_gained_provider=found.providers[0]["provider"],
                top_never_shown_provider=next((row["provider"] for row in found.never_shown), None),
            )
        return found

    def _check(self, tally: Tally, n: int, held_out: bool) -> None:
        counts, shown, has_history = tally.counts, tally.exposure.shown, "history" in tally.has
        if not shown.any():
            raise InputError("there are no lists to audit")
        needed = {
            "in_common": "the lists and the held-out data have no user in common; do they use the same ids?",
            "held_out_known": f"the held-out data and the {'history' if has_history else 'lists'} have no "
            "item in common; do they use the same ids?",
            "with_hits": "no user with a list liked a held-out item; like_from sets the rating that counts",
        }
        for name, cause in needed.items():
            if held_out and not counts[name]:
                raise InputError(cause)
        if held_out and counts["held_out_seen"] == counts["held_out"] and not tally.sums["seen"][0].any():
            raise InputError("nothing is held out: the history holds all of those interactions too")
        counts = counts + Counter(
            vectorless=int((shown[~self.judge.distances.known] > 0).sum()) * has_history
        )
        for name, text in _NOTES.items():
            if counts[name]:
                notes.warning(f"{text.format(n=n)}: {counts[name]:,}")

    def _top_items(self, shown: np.ndarray, lists: int) -> list[Row]:
        top = np.argsort(-shown, kind="stable")[: min(_TOP, np.count_nonzero(shown))]
        titles = self.data.catalogue.titles(top) or [""] * len(top)
        rows = zip(self.data.items.plain(top), titles, (shown[top] / lists).tolist(), strict=True)
        return [{"item": item, "title": title, "lists": share} for item, title, share in rows]

    def _top_categories(self, shown: np.ndarray) -> list[Row]:
        """Return the leading categories' shares of the slots, the history and the catalogue."""
        if not self.data.catalogue.has_categories:
            return []
        labels = Labels(self.data)
        weights = {"slots": shown, "history": self.judge.audience[0], "catalogue": np.ones(len(shown))}
        shares = {name: labels.shares(weight) for name, weight in weights.items() if weight.any()}
        return [
            {"category": labels.names[label]} | {name: float(share[label]) for name, share in shares.items()}
            for label in np.argsort(-shares["slots"], kind="stable")[:_TOP]
        ]

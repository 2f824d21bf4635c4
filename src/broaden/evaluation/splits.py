"""Holds interactions out. Whatever is learned afterwards starts from `Split.train` alone."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property

import numpy as np

from broaden._numeric.sparse import Sparse, row_numbers
from broaden.data.candidates import OutsideScores
from broaden.data.dataset import Dataset
from broaden.data.histories import Histories
from broaden.data.ids import Ids
from broaden.errors import InputError, choose
from broaden.io.judgements import HeldOut, Subtopics

SHARE = 0.2
_ENOUGH_USERS = 300  # for a period to be judged on its returning users alone


@dataclass(frozen=True, eq=False)
class Split:
    """Training data and held-out interactions. Both keep every user and item, under the same codes."""

    train: Dataset
    held_out: Histories
    seen: Histories  # what each user's list is made from: their training rows, or a newcomer's first events
    description: str = ""  # of what was held out
    share: float | None = None
    repeats: bool = False  # whether taking an item again is a hit
    moment: float | None = None  # from which interactions were held out
    keys: Ids | None = None  # whose the rows are, unless all the users'; these need no history
    graded: bool = False  # whether the held-out weights are grades of relevance
    subtopics: Subtopics | None = None
    candidates: OutsideScores | None = None  # another ranker's, in place of the model's scores

    @classmethod
    def of(
        cls,
        data: Dataset,
        held: np.ndarray,
        description: str = "",
        share: float | None = None,
        in_order: bool = False,
    ) -> "Split":
        """Hold out the marked entries. Unless those come last, times are dropped: nothing lies ahead."""
        train = data.where(~held)
        train = train if in_order else train.without_times()
        return cls(train, data.histories.where(held), train.histories, description, share)

    @property
    def ids(self) -> Ids:
        """Whose each row is."""
        return self.train.users if self.keys is None else self.keys

    @cached_property
    def relevant(self) -> Sparse:
        """The held-out items that count as hits."""
        hits = self.train.feedback.relevant(self.held_out)
        if self.moment is not None and not self.repeats:
            hits &= ~shared_entries(self.held_out, self.seen)
        return self.held_out.preferences().where(hits)

    @cached_property
    def is_judged(self) -> np.ndarray:
        """Which rows accuracy is the mean of. As in `trec_eval`, a query with nothing relevant scores 0."""
        return (self.held_out if self.graded else self.relevant).sizes > 0

    @cached_property
    def _measured(self) -> np.ndarray:
        return np.flatnonzero(((self.seen.sizes > 0) | (self.keys is not None)) & self.is_judged)

    def __len__(self) -> int:
        """Count the users who have both a history and a hit to find."""
        return len(self._measured)

    def users(self, limit: int | None = None, seed: int = 0) -> np.ndarray:
        """Return the users who can be measured; a random `limit` of them if there are more."""
        if not len(self):
            raise InputError(
                "too little data to evaluate: no user has both a history and a liked held-out item"
            )
        if limit is None or len(self) <= limit:
            return self._measured
        return np.sort(np.random.default_rng(seed).choice(self._measured, limit, replace=False))

    def take(self, rows: np.ndarray) -> "Split":
        """Return the split of some of its users. The training side stays whole."""
        return replace(
            self,
            held_out=self.held_out.take(rows),
            seen=self.seen.take(rows),
            keys=self.ids.used(rows)[0],
            candidates=None if self.candidates is None else self.candidates.take(rows),
        )


def given_split(data: Dataset, held_out: HeldOut | None, ids: Ids, subtopics: Subtopics | None) -> Split:
    """Set what the user held out beside the histories of the users or queries `ids`."""
    seen = data.histories.take(data.users.encode(ids.values))
    users, histories, graded = held_out or HeldOut(Ids.empty(), Histories.empty(0, len(data.items)))
    description = "the graded judgements" if graded else "the held-out interactions that were given"
    later = histories.take(users.encode(ids.values))
    return Split(data, later, seen, description, keys=ids, graded=graded, subtopics=subtopics)


def random_split(data: Dataset, share: float | None = None, seed: int = 0) -> Split:
    """Hold out `share` of all interactions, by default a fifth."""
    total, share = len(data.histories.items), SHARE if share is None else share
    held = np.arange(total) < round(_checked(share) * total)
    np.random.default_rng(seed).shuffle(held)
    return Split.of(data, held, f"a random {100 * share:.3g}% of the interactions", share)


def k_fold(data: Dataset, folds: int = 5, seed: int = 0) -> list[Split]:
    """Hold every interaction out in exactly one of the splits."""
    fold_of = np.random.default_rng(seed).permutation(len(data.histories.items)) % folds
    description = f"one of {folds} folds of the interactions"
    return [Split.of(data, fold_of == fold, description, 1 / folds) for fold in range(folds)]


def leave_last_out(data: Dataset, seed: int = 0) -> Split:
    """Hold out the latest interaction of each user who has two or more. Ties are broken at random."""
    histories = data.histories
    times = np.nan_to_num(_times(data, "leave-last-out"), nan=-np.inf)
    rows, starts = row_numbers(histories.offsets), histories.offsets[:-1][histories.sizes > 0]
    latest = np.repeat(np.maximum.reduceat(times, starts), histories.sizes[histories.sizes > 0])
    tied = np.random.default_rng(seed).permutation(
        np.flatnonzero((times == latest) & (histories.sizes > 1)[rows])
    )
    held = np.zeros(len(times), bool)
    held[tied[np.unique(rows[tied], return_index=True)[1]]] = True
    return Split.of(data, held, "each user's latest item", in_order=True)


def time_split(data: Dataset, share: float | None = None, repeats: bool = False) -> Split:
    """Hold out the latest `share` of the interactions. Those at the same moment stay on one side.

    By default that is one horizon of the log, doubled until enough users return in it, up to a fifth.
    If they are still too few, a user who first comes after the cut is judged too, on their later half.
    """
    _times(data, "time")
    if data.trend is None:
        raise InputError("the time split needs times, but these give only an order; use leave-last-out")
    clock, times = data.trend.clock, data.events.times
    assert times is not None
    dated = times[clock.dated(times)]
    until, asked = np.nextafter(dated.max(), np.inf), share
    share = min(clock.share, SHARE) if share is None else _checked(share)
    while True:
        last = np.quantile(dated, 1 - share, method="lower")
        moment = float(np.min(dated, where=dated > last, initial=dated.max()))
        train, held_out = data.cut(moment, until)
        is_date = 1e8 < moment < 1e10
        when = f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%d %H:%M} UTC" if is_date else f"{moment:g}"
        description = f"the interactions from {when} on, the latest {100 * share:.2g}%"
        split = Split(
            _as_then(train, held_out), held_out, train.histories, description, share, repeats, moment
        )
        if len(split) >= _ENOUGH_USERS:
            return split
        if asked is not None or share >= SHARE:
            return _with_newcomers(split, data, until)
        share = min(2 * share, SHARE)


def _as_then(train: Dataset, held_out: Histories) -> Dataset:
    """Blank the catalogue's rows of the items that first appear after the cut."""
    later = np.zeros(len(train.items), bool)
    later[held_out.items] = True
    later[train.histories.items] = False
    return replace(train, catalogue=train.catalogue.without(later))


def _with_newcomers(split: Split, data: Dataset, until: float) -> Split:
    """Cut each user who is new after the moment at their own middle time. Training stays as it is."""
    later, new = split.held_out, np.flatnonzero((split.seen.sizes == 0) & (split.held_out.sizes > 1))
    assert later.times is not None
    in_order = later.times[np.lexsort((later.times, row_numbers(later.offsets)))]
    moments = np.full(len(later), split.moment)
    moments[new] = in_order[later.offsets[new] + later.sizes[new] // 2]
    before, held_out = data.cut(moments, until)
    fitted = np.where(split.seen.sizes > 0, split.seen.users, np.int32(-1))
    return replace(split, seen=replace(before.histories, users=fitted), held_out=held_out)


def usual_split(data: Dataset) -> str:
    """Name the split that judges lists on the future, as far as the data allow."""
    return "time" if data.trend else "leave-last-out" if data.is_ordered else "random"


SPLITS: dict[str, Callable[[Dataset, float | None, int, int, bool], list[Split]]] = {
    "random": lambda data, share, folds, seed, _: [random_split(data, share, seed)],
    "k-fold": lambda data, share, folds, seed, _: k_fold(data, folds, seed),
    "leave-last-out": lambda data, share, folds, seed, _: [leave_last_out(data, seed)],
    "time": lambda data, share, folds, seed, repeats: [time_split(data, share, repeats)],
}


def make_splits(
    data: Dataset, kind: str, share: float | None = None, folds: int = 5, seed: int = 0, repeats: bool = False
) -> list[Split]:
    """Return one split of the named kind, or one for each fold."""
    return choose("split", kind, SPLITS)(data, share, folds, seed, repeats)


def shared_entries(histories: Histories, others: Histories) -> np.ndarray:
    """Mark the entries of `histories` whose item is in the same row of `others` too."""
    known = others.among(histories.n_items).preferences()
    return known.holds(row_numbers(histories.offsets), histories.items)


def _checked(share: float) -> float:
    if not 0 < share < 1:
        raise InputError(f"the held-out share must lie between 0 and 1, not {share}")
    return share


def _times(data: Dataset, kind: str) -> np.ndarray:
    times = data.histories.times
    if times is None:
        problem = "the interactions have no time column"
    elif not np.fmin.reduce(times) < np.fmax.reduce(times):
        problem = "every interaction has the same time"
    else:
        return times
    raise InputError(f"the {kind} split needs times, but {problem}; use the random or k-fold split")

"""Finds whom to tell about some items. The pipeline scores them for everyone, and each keeps its best."""

import math
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from broaden._numeric.compute import kernel
from broaden._numeric.progress import notes
from broaden._numeric.scores import UNSCORED, Scores
from broaden._numeric.sparse import Sparse
from broaden._numeric.top_k import Top, gathered, top
from broaden.data.arrow import from_numpy
from broaden.data.histories import Histories
from broaden.data.ids import Ids
from broaden.data.settings import Settings
from broaden.data.user_items import UserItems
from broaden.errors import InputError, check_number
from broaden.io.rules import id_list, read_rule
from broaden.pipeline.fitted import Fitted
from broaden.pipeline.requests import Requests
from broaden.pipeline.rules import split_entries
from broaden.pipeline.run import run
from broaden.pipeline.sources import PredictorScores
from broaden.similarity.space import Space

MAX_ITEMS = 10_000
_MOST_KEPT = 2**24  # users over all the items' shortlists


class Shortlists(NamedTuple):
    """Each item's best users, as positions in `users`. Those of different users merge."""

    users: pa.Array
    best: Top


@dataclass(frozen=True, eq=False)
class Notices:
    """The items to tell users about, and the limits on who is told."""

    codes: np.ndarray
    n: int
    per_user: int
    exclude: list[UserItems]
    spared: Ids | None  # users who are told of nothing

    @classmethod
    def of(cls, fitted: Fitted, items: Any, n: int, per_user: int | None, exclude: Any) -> "Notices":
        check_number("n", "None" if n is None else n, Integral, 1, math.inf)
        check_number("per_user", per_user, Integral, 1, math.inf)
        asked = id_list(items, known=fitted.data.items)
        codes = fitted.data.items.positions(asked)
        if (codes < 0).any():
            raise InputError(f"there is no item {asked[codes.argmin()]!r}; add a new one to the item table")
        codes = np.array(list(dict.fromkeys(codes.tolist())), np.int32)
        if not 0 < len(codes) <= MAX_ITEMS:
            raise InputError(f"audience takes from 1 to {MAX_ITEMS:,} items, not {len(codes):,}")
        users, pairs = split_entries(
            [] if exclude is None else read_rule(exclude, "exclude", fitted.data.users)
        )
        spared = Ids.of(users)[0] if users else None
        return cls(codes, int(n), min(per_user or len(codes), len(codes)), pairs, spared)

    @property
    def _depth(self) -> int:
        """How many users an item keeps: its own, and those that the other items may use up."""
        others = 0 if self.per_user == len(self.codes) else (len(self.codes) - 1) * self.n // self.per_user
        return self.n + min(others, _MOST_KEPT // len(self.codes))

    def shortlists(self, fitted: Fitted, requests: Requests) -> Shortlists:
        """Return each item's best users among those whose lists it may be in."""
        count, size, repeats = len(self.codes), len(fitted.data.items), bool(fitted.defaults.get("repeats"))
        settings = {"n": count, "repeats": repeats, "fallback": False, "exclude": self.exclude}
        places = np.full(size + 1, count)
        places[self.codes] = np.arange(count)
        kept = Top(
            np.empty((count, 0), np.int32), np.empty((count, 0), np.float32), np.zeros(count, np.int32)
        )
        waiting, start = [], 0
        plan = fitted.plan(Settings.of(settings))
        is_spared = self.spared.encode(requests.users) >= 0 if self.spared else np.zeros(len(requests), bool)
        for (lists,) in run(_ItemScores.of(fitted, self.codes), requests, [plan]):
            scores = np.full((count + 1, len(lists.items)), UNSCORED)
            scores[places[lists.items], np.arange(len(lists.items))[:, None]] = lists.scores
            users = np.arange(start, start := start + len(lists.items), dtype=np.int32)
            scores[:, is_spared[users]] = UNSCORED
            waiting.append(Top(np.tile(users, (count, 1)), scores[:-1], kept.sizes))
            if start == len(requests) or len(waiting) * len(users) > self._depth:
                kept, waiting = self._best([kept, *waiting]), []
        return Shortlists(requests.users, kept)

    def merged(self, first: Shortlists, second: Shortlists) -> Shortlists:
        """Return the shortlists of both sets of users, holding only the ids that are still listed."""
        later = second.best._replace(items=second.best.items + np.int32(len(first.users)))
        best = self._best([first.best, later])
        used = np.unique(best.items[best.items >= 0])
        users = pa.concat_arrays([first.users, second.users.cast(first.users.type)]).take(from_numpy(used))
        positions = np.where(best.items >= 0, np.searchsorted(used, best.items), -1).astype(np.int32)
        return Shortlists(users, best._replace(items=positions))

    def _best(self, parts: list[Top]) -> Top:
        scores = np.hstack([part.scores for part in parts])
        best = top(Scores.dense(scores), self._depth)
        return best._replace(items=gathered(np.hstack([part.items for part in parts]), best.items))

    def table(self, fitted: Fitted, shortlists: Shortlists) -> pa.Table:
        """Deal the users out to the items in rounds, within the cap on each user's notices."""
        users, scores, sizes = shortlists.best
        dealt = np.zeros(users.shape, bool)
        _deal(users, sizes, self.n, np.full(len(shortlists.users), self.per_user), dealt)
        if short := int((dealt.sum(axis=1) < self.n).sum()):
            notes.warning(
                "%s item(s) suit fewer than %s users who may still be told", f"{short:,}", f"{self.n:,}"
            )
        columns = {
            "item": fitted.data.items.take(self.codes[dealt.nonzero()[0]]),
            "user": shortlists.users.take(from_numpy(users[dealt])),
            "rank": from_numpy(dealt.cumsum(axis=1)[dealt]),
            "score": from_numpy(scores[dealt]),
        }
        return pa.Table.from_arrays(list(columns.values()), list(columns))


@dataclass(frozen=True, eq=False)
class _ItemScores(PredictorScores):
    """Scores a few items so that users can be compared: by taste, or else by likeness to their likings."""

    codes: np.ndarray
    by_likeness: np.ndarray  # bool, one for each of `codes`
    space: Space | None
    buyers_first: bool

    @classmethod
    def of(cls, fitted: Fitted, codes: np.ndarray) -> "_ItemScores":
        taste = fitted.own_predictor.taste
        wanted = (fitted.data.total("likers")[codes] == 0) | (taste is None)
        space = fitted.calibration.similarity.space if wanted.any() else None
        by_likeness = wanted if space is None or taste is None else wanted & space.known[codes]
        predictor = (taste or fitted.own_predictor).narrowed(codes)
        return cls(predictor, codes, by_likeness, space, bool(fitted.defaults.get("repeats")))

    def score(self, block: Histories, start: int) -> Scores:
        found = super().score(block, start).columns(self.codes)
        if self.space is not None and self.by_likeness.any():
            liked = block.liked()
            items, columns = np.unique(liked.columns, return_inverse=True)
            rows = Sparse(liked.offsets, columns, liked.values.clip(0, 1), len(items)).to_scipy()
            alike = rows @ self.space.between(items, self.codes[self.by_likeness]).clip(0) ** 2
            found[:, self.by_likeness] = np.where(alike > 0, alike, UNSCORED)
        if self.buyers_first:  # by how much they took; the others' scores are squeezed below 1
            taken = block.liked().to_scipy()[:, self.codes].toarray()
            found = np.where(taken > 0, 1 + taken, found / (1 + np.abs(np.nan_to_num(found, neginf=0))))
        offsets = np.arange(len(block) + 1) * len(self.codes)
        return Scores(offsets, found.flatten(), np.tile(self.codes, len(block)))


@kernel
def _deal(users: np.ndarray, sizes: np.ndarray, n: int, room: np.ndarray, dealt: np.ndarray) -> None:
    cursors = np.zeros(len(sizes), np.int64)
    for _ in range(min(n, users.shape[1])):
        for item in range(len(sizes)):
            while cursors[item] < sizes[item] and not room[users[item, cursors[item]]]:
                cursors[item] += 1
            if cursors[item] < sizes[item]:
                dealt[item, cursors[item]] = True
                room[users[item, cursors[item]]] -= 1
                cursors[item] += 1

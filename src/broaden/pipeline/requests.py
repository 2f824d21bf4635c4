"""The requests of one call: whose lists to make, and what holds for each of them alone."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from broaden._numeric.progress import notes
from broaden.data.candidates import OutsideScores
from broaden.data.dataset import Dataset
from broaden.data.events import merged
from broaden.data.frames import kind_of
from broaden.data.histories import Histories
from broaden.data.ids import Ids
from broaden.errors import InputError
from broaden.io.history import histories_of
from broaden.io.rules import id_list


@dataclass(frozen=True, eq=False)
class Requests:
    """One row a list."""

    histories: Histories
    users: pa.Array | None = None  # the ids to answer under, where the answer is a table
    excluded: np.ndarray | None = None  # int32: further items that each row may not have, padded with -1
    are_items: bool = False  # in place of users, it has the items that `similar` is asked about

    def __len__(self) -> int:
        return len(self.histories)

    def span(self, start: int, stop: int) -> "Requests":
        if stop - start == len(self):
            return self
        return Requests(
            self.histories.span(start, stop),
            None if self.users is None else self.users[start:stop],
            None if self.excluded is None else self.excluded[start:stop],
            self.are_items,
        )

    @classmethod
    def of_users(cls, data: Dataset, users: Any, history: Any = None) -> "Requests":
        """Return the requests for some user ids, for everyone, or for a visitor with only a `history`."""
        if users is None:
            if history is None:
                return cls(data.histories, data.users.values)
            return cls(histories_of(history, data), pa.nulls(1, pa.string()))
        users = users if _is_column(users) else id_list(users, "user", data.users)
        codes = data.users.encode(users)
        if (codes >= 0).all():
            codes = codes if len(codes) < 2 else codes[np.sort(np.unique(codes, return_index=True)[1])]
            requests = cls(data.histories.take(codes), data.users.take(codes))
        else:
            requests = cls._with_unknown_users(data, users, note=history is None)
        if history is None:
            return requests
        if len(requests) != 1:
            raise InputError(f"a history belongs to one user, not to {len(requests):,}")
        return replace(requests, histories=merged(requests.histories, histories_of(history, data)))

    @classmethod
    def _with_unknown_users(cls, data: Dataset, users: Any, note: bool) -> "Requests":
        asked, places = Ids.of(id_list(users))
        if (places < 0).any():
            raise InputError(f"user {places.argmin() + 1} of those asked for has no id")
        codes = data.users.encode(asked.values)
        if note:
            unknown = np.flatnonzero(codes < 0)
            names = ", ".join(map(repr, asked.plain(unknown[:3]))) + (", ..." if len(unknown) > 3 else "")
            notes.warning("%s unknown user(s) get the fallback list: %s", f"{len(unknown):,}", names)
        ids = asked.as_integers() if data.users.are_integers else asked.as_text()
        return cls(data.histories.take(codes), ids.values)

    @classmethod
    def of_candidates(cls, candidates: OutsideScores, data: Dataset | None) -> "Requests":
        """Return one request for each user of the candidates, with their history in `data` if it is given."""
        users, n_items = candidates.users.values, len(candidates.items)
        if data is None:
            return cls(Histories.empty(len(users), n_items), users)
        return cls(replace(data.histories.take(data.users.encode(users)), n_items=n_items), users)

    @classmethod
    def of_items(cls, items: Ids, codes: np.ndarray) -> "Requests":
        """Return one request for each item, whose history is that item alone."""
        weights, users = np.ones(len(codes), np.float32), np.full(len(codes), -1, np.int32)
        histories = Histories(np.arange(len(codes) + 1), codes, weights, None, None, users, len(items))
        return cls(histories, items.take(codes), are_items=True)


def codes_of(ids: Ids, asked: Any) -> np.ndarray:
    """Return the codes of one id or of any collection of them, with -1 for unknown ones."""
    return ids.encode(asked if _is_column(asked) else id_list(asked, known=ids))


def _is_column(ids: Any) -> bool:
    """Tell whether these ids can be looked up without becoming Python values."""
    is_series = kind_of(ids) != "arrow" and not hasattr(ids, "columns")
    return is_series or isinstance(ids, pa.Array | pa.ChunkedArray) or getattr(ids, "ndim", 0) == 1

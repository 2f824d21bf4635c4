"""A set of items for each of some users, as a rule that differs by user."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from broaden._numeric.sparse import offsets_of, row_entries
from broaden.data.ids import Ids


@dataclass(frozen=True, eq=False)
class UserItems:
    """User u has `items[codes[offsets[u]:offsets[u + 1]]]`, which may be none."""

    users: Ids
    items: Ids
    offsets: np.ndarray  # int64
    codes: np.ndarray  # int32
    are_items: bool = False  # in place of users, it has the items that `similar` was asked about

    @classmethod
    def of_pairs(cls, users: Ids, user_codes: np.ndarray, items: Ids, item_codes: np.ndarray) -> "UserItems":
        offsets = offsets_of(np.bincount(user_codes, minlength=len(users)))
        return cls(users, items, offsets, item_codes[np.argsort(user_codes, kind="stable")])

    def of_users(self, users: pa.Array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the offsets and codes of some users' items, and whether the rule names each user."""
        rows = self.users.encode(users)
        offsets, entries = row_entries(self.offsets, rows)
        return offsets, self.codes[entries], rows >= 0

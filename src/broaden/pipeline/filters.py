"""Masks what a user may not be shown."""

from typing import NamedTuple

import numpy as np

from broaden._numeric.compute import kernel
from broaden._numeric.scores import UNSCORED, Scores
from broaden._numeric.sparse import row_entries, row_numbers
from broaden.data.histories import Histories


class Exclusions(NamedTuple):
    """Some items for each row, most often those that it may not be shown. Item -1 is none."""

    offsets: np.ndarray
    items: np.ndarray

    @classmethod
    def none(cls, rows: int) -> "Exclusions":
        return cls(np.zeros(rows + 1, np.int64), np.empty(0, np.int32))

    @classmethod
    def seen(cls, histories: Histories, repeats: bool | None) -> "Exclusions":
        """Exclude what was seen; with `repeats`, only what was not liked; with None, nothing."""
        if repeats is None:
            return cls.none(len(histories))
        if repeats:
            histories = histories.where(histories.weights <= 0)
        return cls(histories.offsets, histories.items)

    @classmethod
    def of_lists(cls, lists: np.ndarray) -> "Exclusions":
        return cls(lists.shape[1] * np.arange(len(lists) + 1), lists.ravel())

    def take(self, rows: np.ndarray) -> "Exclusions":
        offsets, entries = row_entries(self.offsets, rows)
        return Exclusions(offsets, self.items[entries])

    def joined(self, more: "Exclusions") -> "Exclusions":
        items = np.insert(self.items, np.repeat(self.offsets[1:], np.diff(more.offsets)), more.items)
        return Exclusions(self.offsets + more.offsets, items)

    def holds(self, items: np.ndarray) -> np.ndarray:
        """Return rows × `items`: whether the row excludes the item."""
        return look_up(*self, np.zeros(len(self.items), np.float32), items) == 0


class Filters(NamedTuple):
    """What holds for each row alone. A `restricted` row may be shown only its items in `allowed`."""

    excluded: Exclusions
    allowed: Exclusions | None = None
    restricted: np.ndarray | None = None  # bool, one a row

    def take(self, rows: np.ndarray) -> "Filters":
        if self.allowed is None or self.restricted is None:
            return Filters(self.excluded.take(rows))
        return Filters(self.excluded.take(rows), self.allowed.take(rows), self.restricted[rows])

    def excluding(self, more: Exclusions | None) -> "Filters":
        return self if more is None else self._replace(excluded=self.excluded.joined(more))

    def bars(self, items: np.ndarray) -> np.ndarray:
        """Return rows × `items`: whether the row may not be shown the item."""
        if self.allowed is None or self.restricted is None:
            return self.excluded.holds(items)
        return self.excluded.holds(items) | (self.restricted[:, None] & ~self.allowed.holds(items))

    def restrict(self, scores: Scores, n_items: int) -> None:
        """Leave unscored whatever a restricted row is not allowed."""
        if self.allowed is not None:
            flags = np.zeros(n_items + 1, bool)
            _keep_only(scores.offsets, scores.values, scores.items, self.restricted, *self.allowed, flags)


def look_up(offsets: np.ndarray, items: np.ndarray, values: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Return rows × `wanted`: the values of sparse rows, and minus infinity where a row lacks the item."""
    found = np.full((len(offsets) - 1, len(wanted)), -np.inf, values.dtype)
    entries, order = np.flatnonzero(np.isin(items, wanted)), np.argsort(wanted)
    found[row_numbers(offsets)[entries], order[np.searchsorted(wanted[order], items[entries])]] = values[
        entries
    ]
    return found


def mask(
    scores: Scores, excluded: Exclusions, allowed: np.ndarray, floor: float | None, n_items: int
) -> None:
    """Leave unscored whatever is excluded, not allowed or below the floor."""
    values = scores.values
    if floor is not None:
        with np.errstate(over="ignore"):
            values[values < values.dtype.type(floor)] = UNSCORED
    if scores.is_dense:
        _mask_dense(values.reshape(len(scores), -1), *excluded, allowed)
    elif len(excluded.items) or len(allowed):
        _mask_sparse(scores.offsets, values, scores.items, *excluded, allowed, np.zeros(n_items + 1, bool))


@kernel
def _mask_dense(matrix: np.ndarray, offsets: np.ndarray, excluded: np.ndarray, allowed: np.ndarray) -> None:
    for row in range(len(matrix)):
        for item in range(len(allowed)):
            matrix[row, item] = matrix[row, item] if allowed[item] else UNSCORED
        for entry in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            if excluded[entry] >= 0:
                matrix[row, np.uint32(excluded[entry])] = UNSCORED


@kernel
def set_flags(flags: np.ndarray, items: np.ndarray, value: int) -> None:
    for k in range(len(items)):
        flags[items[k]] = value


@kernel
def _mask_sparse(
    offsets: np.ndarray,
    values: np.ndarray,
    items: np.ndarray,
    excluded_offsets: np.ndarray,
    excluded: np.ndarray,
    allowed: np.ndarray,
    flags: np.ndarray,
) -> None:
    for row in range(len(offsets) - 1):
        own = excluded[excluded_offsets[row] : excluded_offsets[row + 1]]
        set_flags(flags, own, 1)
        for entry in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            item = np.uint32(items[entry])
            if flags[item] or (len(allowed) and not allowed[item]):
                values[entry] = UNSCORED
        set_flags(flags, own, 0)


@kernel
def _keep_only(
    offsets: np.ndarray,
    values: np.ndarray,
    items: np.ndarray,
    restricted: np.ndarray,
    allowed_offsets: np.ndarray,
    allowed: np.ndarray,
    flags: np.ndarray,
) -> None:
    for row in range(len(restricted)):
        own = allowed[allowed_offsets[row] : allowed_offsets[row + 1]]
        set_flags(flags, own, 1)
        for entry in range(offsets[row], offsets[row + 1] if restricted[row] else 0):
            if not flags[items[entry] if len(items) else entry - offsets[row]]:
                values[entry] = UNSCORED
        set_flags(flags, own, 0)

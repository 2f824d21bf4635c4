"""Which items the service was told are available, and the masks that the pipeline takes for that."""

from dataclasses import dataclass

import numpy as np

from broaden.data.ids import Ids, key_of


@dataclass(frozen=True, eq=False)
class StockMarks:
    items: Ids
    available: dict[str, bool]  # all that the service was told, also of ids that the catalogue lacks
    marks: np.ndarray  # for each alias, and then each item: 1 if available, -1 if not, and 0 if not told

    @classmethod
    def of(cls, items: Ids, available: dict[str, bool]) -> "StockMarks":
        return cls(items, {}, np.zeros(len(items.aliases or ()) + len(items), np.int8)).changed(available)

    def changed(self, changes: dict[str, bool]) -> "StockMarks":
        codes, marks = (self.items.aliases or self.items).positions(changes), self.marks.copy()
        marks[codes[codes >= 0]] = np.where(list(changes.values()), 1, -1)[codes >= 0]
        return StockMarks(self.items, self.available | changes, marks)

    def masks(self, items: Ids) -> tuple[np.ndarray, np.ndarray]:
        """Mark the unavailable among `items`, which may go on past our own, and our available ones."""
        more = items.plain(np.arange(len(self.items), len(items))) if len(items) > len(self.items) else []
        are_out = np.array([self.available.get(key_of(item)) is False for item in more], bool)
        return np.append(self.marks < 0, are_out), self.marks > 0

"""Which items the service was told are available, and the masks that the pipeline takes for that."""

from collections.abc import Collection, Iterable, Sized
from dataclasses import dataclass, replace

import numpy as np

from broaden.data.ids import Ids, key_of


@dataclass(frozen=True, eq=False)
class Stock:
    items: Ids
    unavailable: frozenset[str]  # these two also hold ids that the catalogue lacks
    available: frozenset[str]
    out: np.ndarray  # bool: for each alias, and then each item
    on_offer: np.ndarray | None = None  # bool, in the same order: those that were said to be available

    @classmethod
    def of(cls, items: Ids) -> "Stock":
        return cls(items, frozenset(), frozenset(), np.zeros(len(items.aliases or ()) + len(items), bool))

    def changed(self, changes: dict[str, bool]) -> "Stock":
        back = {item for item, available in changes.items() if available}
        gone = changes.keys() - back
        stock = replace(
            self, unavailable=(self.unavailable - back) | gone, available=(self.available - gone) | back
        )
        return stock._marked(changes)

    def extended(self, items: Ids, kept: Ids, changed: Iterable[str]) -> "Stock":
        """Return the stock of `items`, which begin with `kept` as ours do. The rest are in `changed`."""

        def moved(marks: np.ndarray) -> np.ndarray:
            aliases, own = np.split(marks, [len(self.items.aliases or ())])
            return np.append(
                padded(aliases, kept.aliases or (), items.aliases or ()), padded(own, kept, items)
            )

        on_offer = None if self.on_offer is None else moved(self.on_offer)
        told = [item for item in changed if item in self.available or item in self.unavailable]
        return replace(self, items=items, out=moved(self.out), on_offer=on_offer)._marked(told)

    def _marked(self, ids: Collection[str]) -> "Stock":
        items, gone = self.items, np.array([item in self.unavailable for item in ids], bool)
        stocked, out = (items.aliases or items).positions(ids), self.out.copy()
        out[stocked[stocked >= 0]] = gone[stocked >= 0]
        on_offer = np.zeros_like(out) if self.on_offer is None else self.on_offer.copy()
        on_offer[stocked[stocked >= 0]] = ~gone[stocked >= 0]
        return replace(self, out=out, on_offer=on_offer)

    def mask(self, items: Ids | None) -> np.ndarray | None:
        """Return `out` for `items`, which may go on past our own; or None if all are available."""
        if not self.unavailable:
            return None
        more = [] if items is None else items.plain(np.arange(len(self.items), len(items), dtype=np.int32))
        return np.append(self.out, np.array([key_of(item) in self.unavailable for item in more], bool))


def padded(values: np.ndarray, kept: Sized, wanted: Sized) -> np.ndarray:
    """Return the first `len(kept)` values, followed by zeros up to `len(wanted)`."""
    return np.pad(values[: len(kept)], (0, len(wanted) - len(kept)))

"""Finished lists, still in item codes."""

from typing import NamedTuple

import numpy as np

SOURCES = ("ranking", "dial", "pin", "fallback", "boost", "share", "floor")
RANKING, DIAL, PIN, FALLBACK, BOOST, SHARE, FLOOR = range(7)
FOR_A_FLOOR = 8  # added to a source, since such an item may come from the fallback


class Lists(NamedTuple):
    """Users × n. A short list is padded with item -1, beside which scores and sources mean nothing."""

    items: np.ndarray  # int32
    listings: np.ndarray  # int32: the variant as which each is listed; see `Rules`
    scores: np.ndarray  # the ranker's own
    sources: np.ndarray  # int8: one of the first four SOURCES, where DIAL is any that the plain top n lacks

    @classmethod
    def empty(cls, rows: int, n: int, dtype: np.dtype) -> "Lists":
        items = np.full((rows, n), -1, np.int32)
        return cls(items, items, np.zeros((rows, n), dtype), np.zeros((rows, n), np.int8))

    @classmethod
    def stacked(cls, blocks: list["Lists"]) -> "Lists":
        return blocks[0] if len(blocks) == 1 else cls(*map(np.concatenate, zip(*blocks, strict=True)))

    @property
    def sizes(self) -> np.ndarray:
        return np.count_nonzero(self.items >= 0, axis=1)

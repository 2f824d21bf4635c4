"""Items as vectors, whose dot product is their similarity."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from broaden._numeric.compute import aligned_zeros
from broaden._numeric.products import times
from broaden._numeric.propagation import propagate
from broaden._numeric.scores import Scores
from broaden._numeric.sparse import Sparse, offsets_of
from broaden._numeric.units import units

_WORD = re.compile(r"\w+")


@dataclass(frozen=True, eq=False)
class ItemVectors:
    """An item's dense and sparse parts together have length 1, or less where little is known of it."""

    dense: np.ndarray  # float32, items × d; d may be 0
    sparse: Sparse
    by_user: bool = False  # the sparse columns stand for users, so that rows can be very long
    behaviour_axes: int = 0  # the leading dense columns that come from behaviour

    @classmethod
    def of_rows(cls, matrix: np.ndarray, behaviour_axes: int = 0) -> "ItemVectors":
        """Take the rows of a float32 matrix at the lengths that they have."""
        return cls(np.ascontiguousarray(matrix), Sparse.empty(len(matrix)), behaviour_axes=behaviour_axes)

    @classmethod
    def of_dense(cls, matrix: np.ndarray) -> "ItemVectors":
        """Take the rows of a matrix at unit length."""
        return cls.of_rows(units(matrix))

    @classmethod
    def of_sparse(cls, rows: Sparse, by_user: bool = False) -> "ItemVectors":
        return cls(np.empty((len(rows), 0), np.float32), rows.unit_rows(), by_user)

    def __len__(self) -> int:
        return len(self.dense)

    def with_blank(self) -> "ItemVectors":
        """Return these with one more item, of which nothing is known."""
        dense = aligned_zeros(len(self) + 1, self.dense.shape[1])
        dense[:-1] = self.dense
        return replace(self, dense=dense, sparse=self.sparse.lengthened(len(dense)))

    def scaled(self, factors: np.ndarray) -> "ItemVectors":
        dense = self.dense * factors.astype(np.float32)[:, None]
        return replace(self, dense=dense, sparse=self.sparse.scaled(factors))

    def squared_lengths(self) -> np.ndarray:
        squares = self.sparse.row_sums(np.square(self.sparse.values)).astype(np.float32)
        return squares + np.einsum("ij,ij->i", self.dense, self.dense)

    def known(self) -> np.ndarray:
        """Mark the items that have a vector that is not zero."""
        return self.dense.any(axis=1) | (self.sparse.row_sums(np.abs(self.sparse.values)) > 0)

    def take(self, rows: np.ndarray) -> "ItemVectors":
        return replace(self, dense=self.dense[rows], sparse=self.sparse.take(rows))

    def sums(self, weights: Sparse) -> "ItemVectors":
        """Return these vectors summed by each row of `weights`. Sparse columns are in no order."""
        sparse = propagate(weights, self.sparse).as_sparse(self.sparse.width)
        return replace(self, dense=times(weights, self.dense), sparse=sparse)

    @cached_property
    def _by_column(self) -> Sparse:
        return self.sparse.transposed()

    def products(self, queries: "ItemVectors") -> np.ndarray:
        """Return the dot product of each query (rows) with each of these (columns)."""
        products = queries.dense @ self.dense.T
        propagate(queries.sparse, self._by_column, Scores.dense(products))
        return products


def beside(parts: list[ItemVectors]) -> ItemVectors:
    """Return the parts side by side, so that their similarities add up. Behaviour must come first."""
    dense, sparse = np.hstack([part.dense for part in parts]), Sparse.beside([part.sparse for part in parts])
    return replace(parts[0], dense=dense, sparse=sparse)


def joined(parts: list[ItemVectors]) -> ItemVectors:
    """Return the parts side by side, with equal weight for those that an item has."""
    if len(parts) == 1:
        return parts[0]
    return beside(parts).scaled(np.maximum(sum(part.known().astype(int) for part in parts), 1) ** -0.5)


def tf_idf(texts: list[str]) -> Sparse:
    """A word weighs (1 + ln count) × ln(1 + texts / texts that hold it)."""
    return weighted_terms([words_of(text) for text in texts])


def words_of(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


def weighted_terms(words: list[list[str]]) -> Sparse:
    """Return the TF-IDF weights of texts that have been cut into terms."""
    vocabulary: dict[str, int] = {}
    codes = np.array([vocabulary.setdefault(w, len(vocabulary)) for row in words for w in row], np.int64)
    width = max(len(vocabulary), 1)
    rows = np.repeat(np.arange(len(words)), [len(row) for row in words])
    cells, counts = np.unique(rows * width + codes, return_counts=True)
    columns = (cells % width).astype(np.int32)
    weights = (1 + np.log(counts)) * np.log1p(len(words) / np.bincount(columns)[columns])
    offsets = offsets_of(np.bincount(cells // width, minlength=len(words)))
    return Sparse(offsets, columns, weights.astype(np.float32), width)

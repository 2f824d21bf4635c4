"""Keeps the items' content vectors up to date."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np

from broaden._numeric.sparse import Sparse
from broaden.data.catalogue import Catalogue
from broaden.similarity.vectors import ItemVectors, joined, weighted_terms, words_of


@dataclass(frozen=True, eq=False)
class LiveContent:
    """Words keep the weight that they had at the fit, so one item's change moves no other's vector."""

    catalogue: Catalogue
    text: Sparse  # unit TF-IDF rows
    vocabulary: dict[str, int]
    rarity: np.ndarray  # each fitted word's weight, and then that of any later one

    @classmethod
    def of(cls, catalogue: Catalogue) -> "LiveContent":
        words = list(map(words_of, catalogue.text()))
        terms, vocabulary = weighted_terms(words), _numbered(words, {})
        rarity = np.log1p(max(len(words), 1) / np.append(np.bincount(terms.columns), 1))
        return cls(catalogue, terms.unit_rows(), vocabulary, rarity)

    def changed(self, catalogue: Catalogue, codes: np.ndarray) -> "LiveContent":
        """Return the content of a catalogue that differs from ours at `codes`."""
        words = list(map(words_of, catalogue.take(codes).text()))
        terms, vocabulary = weighted_terms(words), _numbered(words, self.vocabulary)
        columns = np.array([vocabulary[word] for word in _numbered(words, {})], np.int32)[terms.columns]
        among_these = np.log1p(len(words) / np.bincount(terms.columns)[terms.columns])
        weights = terms.values / among_these * self.rarity.take(columns, mode="clip")
        rows = Sparse(terms.offsets, columns, weights.astype(np.float32), max(len(vocabulary), 1))
        text = self.text.with_rows(codes, rows.unit_rows(), catalogue.size)
        return replace(self, catalogue=catalogue, text=text, vocabulary=vocabulary)

    def part(self, source: str) -> ItemVectors | None:
        """Return the vectors by `categories`, `text` or `vectors`, or for any other source by all three."""
        catalogue = self.catalogue
        if source == "categories":
            return ItemVectors.of_sparse(catalogue.groups()[1]) if catalogue.has_categories else None
        if source == "text":
            return ItemVectors.of_sparse(self.text) if self.vocabulary else None
        if source == "vectors":
            return None if catalogue.vectors is None else ItemVectors.of_dense(catalogue.vectors)
        return self.vectors

    @cached_property
    def vectors(self) -> ItemVectors | None:
        parts = [part for name in ("categories", "text", "vectors") if (part := self.part(name)) is not None]
        return joined(parts) if parts else None


def _numbered(words: list[list[str]], known: dict[str, int]) -> dict[str, int]:
    """Number the words by first appearance, as `weighted_terms` does, after those that are known."""
    new = [word for word in dict.fromkeys(chain.from_iterable(words)) if word not in known]
    return known | {word: len(known) + place for place, word in enumerate(new)} if new else known

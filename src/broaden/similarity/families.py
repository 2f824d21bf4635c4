"""Families of near-duplicates: a series of films, or one product in several colours or sizes.

A word of a title, or a pair of words, names a family when the items that carry it have much the same title
and much the same users. So "star trek" and "jumbo bag" do, and "love" and "red" do not.
"""

import re
from itertools import pairwise

import numpy as np

from broaden._numeric.compute import spans
from broaden._numeric.sparse import Sparse
from broaden.similarity.vectors import ItemVectors, weighted_terms, words_of

NO_FAMILIES = Sparse.empty(0)

# Brackets, which hold a year, a size or another language's title; and a sequel's number.
_ASIDE = re.compile(r"(?<=.)\([^()]*\)|(?<=\w )(?:[2-9]|II|III|IV|VI{0,3})\b")
_GROUPS_A_BLOCK = 2**14
_LONGEST_TITLE = 16  # words; any more are a description
# A family's mean similarities by title and by behaviour add up to a + b / √size, as few may agree by chance.
_COHESION = 0.5, 0.33
_USUAL_BEHAVIOUR, _PRIOR_PAIRS = 0.2, 0.5  # assumed where little is known of the members' users
_LARGEST = 40, 0.1  # items, or a share of them if that is more; a wider phrase names the shop's whole trade


def find_families(titles: list[str], behaviour: np.ndarray) -> Sparse:
    """Return items × families. `behaviour` has one vector an item, and may have no columns."""
    words = [words_of(_ASIDE.sub(" ", title))[:_LONGEST_TITLE] for title in titles]
    phrases = weighted_terms([_phrases(row) for row in words]).transposed()
    largest = max(_LARGEST[0], _LARGEST[1] * len(titles))
    phrases = phrases.take(np.flatnonzero((phrases.sizes > 1) & (phrases.sizes <= largest)))
    phrases, sizes = phrases.with_values(np.ones_like(phrases.values)), phrases.sizes
    by_title, by_behaviour = ItemVectors.of_sparse(weighted_terms(words)), ItemVectors.of_rows(behaviour)
    lengths = ItemVectors.of_rows(np.sqrt(by_behaviour.squared_lengths())[:, None])
    alike, most = _summed_pairs(phrases, by_behaviour), _summed_pairs(phrases, lengths)
    cohesion = _summed_pairs(phrases, by_title) / (sizes * (sizes - 1))
    cohesion += (alike + _USUAL_BEHAVIOUR * _PRIOR_PAIRS) / (most + _PRIOR_PAIRS)
    return phrases.take(np.flatnonzero(cohesion >= _COHESION[0] + _COHESION[1] / np.sqrt(sizes))).transposed()


def _phrases(words: list[str]) -> list[str]:
    """Return the words that are no numbers, and each two of those in a row."""
    named = [word for word in words if not word.isdigit()]
    return named + [f"{first} {second}" for first, second in pairwise(named)]


def _summed_pairs(groups: Sparse, vectors: ItemVectors) -> np.ndarray:
    """Return each group's sum of the vectors' products, over its ordered pairs of different members."""
    blocks = (groups.take(np.arange(*span)) for span in spans(len(groups), _GROUPS_A_BLOCK))
    totals = np.concatenate([[], *(vectors.sums(block).squared_lengths() for block in blocks)])
    return totals - groups.row_sums(vectors.squared_lengths()[groups.columns])

"""Where item vectors come from: behaviour, content or both."""

from collections.abc import Callable
from weakref import WeakKeyDictionary

import numpy as np

from broaden.data.catalogue import Catalogue
from broaden.data.dataset import Dataset
from broaden.errors import InputError, choose
from broaden.similarity.behaviour import embed, rare_level
from broaden.similarity.vectors import ItemVectors, beside, joined, tf_idf

# An item's behaviour counts by half at this many likings, or at those of the barely known items if more.
_HALF_KNOWN, _BARELY_KNOWN = 2, 0.01
BEHAVIOUR_SHARE = 0.6  # of the similarity by `both`
# The predictor, the similarity and the judge all read these, so they last as long as their item table.
_CONTENT_OF: WeakKeyDictionary[Catalogue, ItemVectors | None] = WeakKeyDictionary()


def content_vectors(data: Dataset) -> ItemVectors | None:
    """Return unit vectors from categories, text and given vectors alike, or None where there are none."""
    if data.catalogue not in _CONTENT_OF:
        parts = [part for part in (_categories(data), _text(data), _given(data)) if part is not None]
        _CONTENT_OF[data.catalogue] = joined(parts) if parts else None
    return _CONTENT_OF[data.catalogue]


def behaviour_vectors(data: Dataset, seed: int = 0) -> ItemVectors:
    """Return unit vectors from behaviour with popularity taken out. An item that no one liked has zeros."""
    return ItemVectors.of_dense(embed(data, seed)[0])


def _behaviour(data: Dataset, seed: int) -> ItemVectors:
    """Return `behaviour_vectors`, shortened for items that few users liked."""
    matrix, likings = embed(data, seed)
    wanted = np.sqrt(likings / (likings + max(rare_level(likings, _BARELY_KNOWN), _HALF_KNOWN)))
    lengths = np.sqrt(np.einsum("ij,ij->i", matrix, matrix))
    matrix *= (wanted / np.where(lengths > 0, lengths, 1)).astype(np.float32)[:, None]
    return ItemVectors.of_rows(matrix, behaviour_axes=matrix.shape[1])


def _cosine(data: Dataset) -> ItemVectors:
    return ItemVectors.of_sparse(data.histories.behaviour().transposed(), by_user=True)


def _categories(data: Dataset) -> ItemVectors | None:
    return ItemVectors.of_sparse(data.catalogue.groups()[1]) if data.catalogue.has_categories else None


def _text(data: Dataset) -> ItemVectors | None:
    texts = data.catalogue.text()
    return ItemVectors.of_sparse(tf_idf(texts)) if any(texts) else None


def _given(data: Dataset) -> ItemVectors | None:
    return None if data.catalogue.vectors is None else ItemVectors.of_dense(data.catalogue.vectors)


def _both(data: Dataset, seed: int) -> ItemVectors | None:
    content = content_vectors(data)
    if content is None or not (behaviour := _behaviour(data, seed)).behaviour_axes:
        return content
    return mixed(behaviour, content)


def mixed(behaviour: ItemVectors, content: ItemVectors) -> ItemVectors:
    """Return the vectors of the similarity `both`."""
    # Content does not make up for missing behaviour, or unknown items would be the most like everything.
    shares = np.where(content.known(), BEHAVIOUR_SHARE, 1)
    return beside([behaviour.scaled(np.sqrt(shares)), content.scaled(np.sqrt(1 - shares))])


_CONTENT = "an item table with categories or text, or item vectors"

# Each source, from a data set and a seed, and what it cannot do without.
SOURCES: dict[str, tuple[Callable[[Dataset, int], ItemVectors | None], str]] = {
    "behaviour": (_behaviour, "interactions"),
    "categories": (lambda data, _: _categories(data), "an item table with a column of categories or genres"),
    "text": (lambda data, _: _text(data), "an item table with titles or descriptions"),
    "vectors": (lambda data, _: _given(data), "item vectors"),
    "content": (lambda data, _: content_vectors(data), _CONTENT),
    "both": (_both, _CONTENT),
    "cosine": (lambda data, _: _cosine(data), "interactions"),
}


def default_source(data: Dataset) -> str:
    """Return `vectors` where they cover most of the log, and else the source that uses all that is known."""
    if (vectors := data.catalogue.vectors) is not None:
        seen = data.total("seen")
        if 2 * seen[vectors.any(axis=1)].sum() >= seen.sum():
            return "vectors"
    elif not data.catalogue.has_categories and not any(data.catalogue.text()):
        return "behaviour"
    return "both" if data.has_interactions else "content"


def item_vectors(data: Dataset, source: str, seed: int = 0) -> ItemVectors:
    build, needed = choose("similarity", source, SOURCES)
    if (vectors := build(data, seed)) is None:
        raise InputError(f"similarity {source!r} needs {needed}")
    return vectors

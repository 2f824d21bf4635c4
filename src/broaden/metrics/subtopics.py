"""How well lists cover the subtopics of their queries, as TREC's `ndeval` measures it."""

from typing import Any

import numpy as np

from broaden._numeric.sparse import Sparse, offsets_of, row_numbers
from broaden._numeric.top_k import discounts
from broaden.metrics.slots import look_up, ratio


def _relevant(lists: np.ndarray, judgements: np.ndarray) -> tuple[Sparse, Any, np.ndarray]:
    """Return each list's relevant items, which subtopics each such entry serves, and each subtopic's list."""
    from scipy.sparse import csr_array

    rows, items, subtopics = np.unique(np.reshape(judgements, (-1, 3)).astype(np.int64), axis=0).T
    pairs, entries = np.unique(rows << 32 | items, return_inverse=True)
    kinds, columns = np.unique(rows << 32 | subtopics, return_inverse=True)
    offsets = offsets_of(np.bincount(pairs >> 32, minlength=len(lists)))
    width = int(max(lists.max(initial=0), items.max(initial=0))) + 1
    relevant = Sparse(offsets, pairs.astype(np.int32), np.ones(len(pairs), np.float32), width)
    return (
        relevant,
        csr_array((np.ones(len(rows)), (entries, columns)), (len(pairs), len(kinds))),
        kinds >> 32,
    )


def subtopic_recall(lists: np.ndarray, judgements: np.ndarray) -> np.ndarray:
    """Return the share of each query's subtopics that its list has a relevant item for (Zhai et al. 2003).

    Parameters
    ----------
    lists : int array, queries × N
        Item codes, best first and padded with -1.
    judgements : int array, judgements × 3
        A row of `lists`, an item code, and a subtopic of that query to which the item is relevant.

    Returns
    -------
    float array, one a query
        NaN for a query with no judgement.

    Examples
    --------
    >>> metrics.subtopic_recall(np.array([[7, 8]]), np.array([[0, 7, 0], [0, 8, 0], [0, 9, 1]]))
    array([0.5])
    """
    relevant, serves, owners = _relevant(lists, judgements)
    entries = look_up(lists, relevant)
    covered = np.unique(serves[entries[entries >= 0]].indices)
    return ratio(*(np.bincount(part, minlength=len(lists)) for part in (owners[covered], owners)))


def alpha_ndcg(lists: np.ndarray, judgements: np.ndarray, alpha: float = 0.5) -> np.ndarray:
    """Return α-nDCG, in which each repeat of a subtopic is worth 1 − α of the last (Clarke et al. 2008).

    Parameters
    ----------
    lists, judgements
        As in `subtopic_recall`. The ideal list is built greedily, and its ties go to the highest item code.
    alpha : float
        From 0 to 1.

    Returns
    -------
    float array, one a query
        NaN for a query with no judgement.

    Examples
    --------
    >>> metrics.alpha_ndcg(np.array([[7, 8]]), np.array([[0, 7, 0], [0, 8, 0], [0, 9, 1]])).round(2)
    array([0.81])
    """
    relevant, serves, owners = _relevant(lists, judgements)
    rows, weights = row_numbers(relevant.offsets), discounts(lists.shape[1])

    def take(entries: np.ndarray, worth: np.ndarray) -> np.ndarray:
        """Return each query's gain from one entry each, and discount the subtopics that it serves."""
        served = serves[entries].indices
        gains = np.bincount(owners[served], worth[served], len(lists))
        worth[served] *= 1 - alpha
        return gains

    earned, worth = np.zeros(len(lists)), np.ones(len(owners))
    for discount, entries in zip(weights, look_up(lists, relevant).T, strict=True):
        earned += discount * take(entries[entries >= 0], worth)
    ideal, worth, left = np.zeros(len(lists)), np.ones(len(owners)), np.arange(len(rows))
    for discount in weights[: relevant.sizes.max(initial=0)]:
        gains, starts = (serves @ worth)[left], np.flatnonzero(np.diff(rows[left], prepend=-1))
        is_best = gains == np.repeat(np.maximum.reduceat(gains, starts), np.diff(starts, append=len(left)))
        best = np.maximum.reduceat(np.where(is_best, np.arange(len(left)), -1), starts)
        ideal += discount * take(left[best], worth)
        left = np.delete(left, best)
    return ratio(earned, ideal)

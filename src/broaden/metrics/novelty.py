"""Novelty of listed items by their popularity. Novelty by distance is in `Distances`."""

import numpy as np

from broaden._numeric.sparse import row_numbers
from broaden.data.histories import Histories
from broaden.metrics.slots import ratio

HEAD_SHARE = 0.2


def audience(histories: Histories) -> tuple[np.ndarray, int]:
    """Count each item's users, and the users who have any item.

    Parameters
    ----------
    histories : Histories
        Everyone's, or a group's for popularity within that group.

    Returns
    -------
    popularity : int array, one an item
    n_users : int

    Examples
    --------
    >>> seen = broaden.fit({"user": [1, 2, 2], "item": [7, 7, 8]}, "popular").data.histories
    >>> metrics.audience(seen)
    (array([2, 1]), 2)
    """
    return np.bincount(histories.items, minlength=histories.n_items), int((histories.sizes > 0).sum())


def self_information(popularity: np.ndarray, n_users: int) -> np.ndarray:
    """Each item's self-information, log₂(users / n_i).

    Parameters
    ----------
    popularity : int array, one an item
        Each item's number of users, as from `audience`.
    n_users : int
        The number of users.

    Returns
    -------
    float array, one an item
        In bits. An item with no user counts as having one.

    Examples
    --------
    >>> metrics.self_information(np.array([8, 4, 1]), n_users=8)
    array([0., 1., 3.])
    """
    return np.log2(max(n_users, 1) / np.maximum(popularity, 1))


def unseen_share(popularity: np.ndarray, n_users: int) -> np.ndarray:
    """Each item's chance of being new to someone, 1 − n_i / users.

    Parameters
    ----------
    popularity : int array, one an item
        Each item's number of users, as from `audience`.
    n_users : int
        The number of users.

    Returns
    -------
    float array, one an item

    Examples
    --------
    >>> metrics.unseen_share(np.array([8, 4]), n_users=8)
    array([0. , 0.5])
    """
    return 1 - popularity / max(n_users, 1)


def long_tail(popularity: np.ndarray) -> np.ndarray:
    """Mark the items outside the most popular 20%.

    Parameters
    ----------
    popularity : int array, one an item
        Each item's number of users, as from `audience`.

    Returns
    -------
    bool array, one an item
        Items that tie with the first of the tail join it.

    Examples
    --------
    >>> metrics.long_tail(np.array([9, 4, 3, 2, 1]))
    array([False,  True,  True,  True,  True])
    """
    head = int(HEAD_SHARE * len(popularity))
    return popularity <= np.partition(popularity, -head - 1)[-head - 1]


def per_slot(lists: np.ndarray, item_values: np.ndarray) -> np.ndarray:
    """Look up the value of the item in each slot.

    Parameters
    ----------
    lists : int array, users × N
        Item codes, best first and padded with -1.
    item_values : float array, one an item
        Such as those of `self_information`.

    Returns
    -------
    float array, users × N
        NaN in empty slots.

    Examples
    --------
    >>> metrics.per_slot(np.array([[1, -1]]), np.array([0.5, 2.0]))
    array([[ 2., nan]])
    """
    return np.append(item_values, np.nan)[lists]


def list_mean(
    slot_values: np.ndarray, discount: float = 1.0, relevance: np.ndarray | None = None
) -> np.ndarray:
    """Each list's mean value, weighted by rank and relevance as in Vargas & Castells 2011.

    Parameters
    ----------
    slot_values : float array, users × N
        As from `per_slot`. Slots with NaN are left out.
    discount : float
        The chance of reading on to the next rank.
    relevance : float array, users × N, optional
        A weight for each slot.

    Returns
    -------
    float array, one a user
        Σ discount^(rank − 1) · relevance · value / Σ discount^(rank − 1).

    Examples
    --------
    >>> metrics.list_mean(np.array([[4.0, 1.0]]), discount=0.5)
    array([3.])
    """
    weights, present = discount ** np.arange(slot_values.shape[1], dtype=np.float64), ~np.isnan(slot_values)
    values = np.where(present, slot_values if relevance is None else slot_values * relevance, 0)
    return ratio(np.einsum("ur,r->u", values, weights), np.einsum("ur,r->u", present, weights))


def in_popular_list(lists: np.ndarray, popularity: np.ndarray, seen: Histories) -> np.ndarray:
    """Mark the slots whose item is among the N most popular that their user has not seen, or above them.

    Parameters
    ----------
    lists : int array, users × N
        Item codes, best first and padded with -1. Or settings × users × N at once.
    popularity : int array, one an item
        Each item's number of users, as from `audience`.
    seen : Histories
        One row a list.

    Returns
    -------
    bool array, users × N
        The `expected` slots of `Hits.serendipity`.

    Examples
    --------
    >>> seen = broaden.fit({"user": [1, 2, 2], "item": [7, 7, 8]}, "popular").data.histories
    >>> metrics.in_popular_list(np.array([[1], [-1]]), np.array([2, 1]), seen).tolist()
    [[True], [False]]
    """
    if (len(seen), seen.n_items) != (lists.shape[-2], len(popularity)):
        raise ValueError("the histories do not belong to these lists and items")
    ranks = np.append(np.argsort(-popularity, kind="stable").argsort(), len(popularity))
    n, users = lists.shape[-1], row_numbers(seen.offsets).astype(np.int64)
    seen_ranks = np.sort(users << 32 | ranks[seen.items]) & 0xFFFF_FFFF
    unseen_above = seen_ranks - (np.arange(len(users)) - seen.offsets[users])
    depths = np.minimum(n + np.bincount(users[unseen_above < n], minlength=len(seen)), len(popularity))
    return ranks[lists] < depths[:, None]

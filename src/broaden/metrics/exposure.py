"""How the slots of all lists are shared among the catalogue. Counts from parts of the users add up."""

import numpy as np

from broaden._numeric.top_k import discounts
from broaden.metrics.slots import as_codes, ratio


def exposure_counts(lists: np.ndarray, n_items: int) -> np.ndarray:
    """Count the lists that show each item.

    Parameters
    ----------
    lists : int array, users × N
        Item codes, best first and padded with -1.
    n_items : int
        The size of the catalogue.

    Returns
    -------
    int array, one an item

    Examples
    --------
    >>> metrics.exposure_counts(np.array([[0, 1], [0, -1]]), n_items=3)
    array([2, 1, 0])
    """
    return np.bincount(as_codes(lists, n_items).reshape(-1) + 1, minlength=n_items + 1)[1:]


def seen_exposure(lists: np.ndarray, n_items: int) -> np.ndarray:
    """Count each item's showings, each weighted by nDCG's discount. Their `evenness` is the seen evenness.

    Parameters
    ----------
    lists, n_items
        As in `exposure_counts`.

    Returns
    -------
    float array, one an item

    Examples
    --------
    >>> metrics.seen_exposure(np.array([[0, 1, 2], [0, -1, -1]]), n_items=3).round(2)
    array([2.  , 0.63, 0.5 ])
    """
    weights = np.tile(discounts(lists.shape[-1]), len(lists))
    return np.bincount(as_codes(lists, n_items).reshape(-1) + 1, weights, n_items + 1)[1:]


def coverage(counts: np.ndarray) -> float:
    """The share of the catalogue that some list shows.

    Parameters
    ----------
    counts : int array, one an item
        From `exposure_counts`.

    Returns
    -------
    float
        From 0 to 1.

    Examples
    --------
    >>> metrics.coverage(np.array([2, 1, 0, 0]))
    0.5
    """
    return float(ratio(np.count_nonzero(counts), len(counts)))


def evenness(counts: np.ndarray) -> float:
    """1 − Gini of the items' exposure, over the whole catalogue, unshown items included.

    Parameters
    ----------
    counts : int array, one an item
        From `exposure_counts`.

    Returns
    -------
    float
        1 when all items are shown equally often, and near 0 when a few take every slot.

    Examples
    --------
    >>> metrics.evenness(np.array([3, 1]))
    0.75
    """
    n = len(counts)
    gini = ratio((np.arange(1.0 - n, n, 2) * np.sort(counts)).sum(), n * counts.sum())
    return float(1 - gini)


def entropy(counts: np.ndarray) -> float:
    """The Shannon entropy of the item in a random slot.

    Parameters
    ----------
    counts : int array, one an item
        From `exposure_counts`.

    Returns
    -------
    float
        In bits.

    Examples
    --------
    >>> metrics.entropy(np.array([2, 1, 1]))
    1.5
    """
    shares = counts[counts > 0] / max(counts.sum(), 1)
    return float((shares * np.log2(1 / shares)).sum())


def exposure_curve(counts: np.ndarray, points: int = 200) -> tuple[np.ndarray, np.ndarray]:
    """The Lorenz curve of exposure, with the most shown items first.

    Parameters
    ----------
    counts : int array, one an item
        From `exposure_counts`.
    points : int
        The most points to return.

    Returns
    -------
    items, slots : float arrays
        Shares of the catalogue, and the share of all slots that they take.

    Examples
    --------
    >>> metrics.exposure_curve(np.array([1, 3]))
    (array([0. , 0.5, 1. ]), array([0.  , 0.75, 1.  ]))
    """
    taken = np.append(0, np.cumsum(np.sort(counts)[::-1]))
    items = np.unique(np.round(np.linspace(0, 1, points) ** 2 * len(counts)).astype(int))
    return items / len(counts), ratio(taken[items], taken[-1])


def overlap(counts: np.ndarray, n_lists: int) -> float:
    """The mean share of one list that another user's list shows too.

    Parameters
    ----------
    counts : int array, one an item
        From `exposure_counts`.
    n_lists : int
        The number of lists counted.

    Returns
    -------
    float
        From 0 to 1.

    Examples
    --------
    >>> metrics.overlap(np.array([2, 1, 1]), n_lists=2)
    0.5
    """
    return float(ratio((counts * (counts - 1.0)).sum(), counts.sum() * (n_lists - 1)))

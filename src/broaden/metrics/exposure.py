"""How the slots of all lists are shared among the catalogue. Counts from parts of the users add up."""

import numpy as np

from broaden.metrics.slots import as_codes, ratio


def exposure_counts(lists: np.ndarray, n_items: int) -> np.ndarray:
    """How many lists show each item."""
    return np.bincount(as_codes(lists, n_items).reshape(-1) + 1, minlength=n_items + 1)[1:]


def coverage(counts: np.ndarray) -> float:
    """The share of the catalogue that some list shows."""
    return float(np.count_nonzero(counts) / len(counts))


def evenness(counts: np.ndarray) -> float:
    """1 − Gini over the whole catalogue, unshown items included: 1 when all are shown equally often."""
    n = len(counts)
    gini = ratio((np.arange(1.0 - n, n, 2) * np.sort(counts)).sum(), n * counts.sum())
    return float(1 - gini)


def entropy(counts: np.ndarray) -> float:
    """The entropy of the shown item, in bits."""
    shares = counts[counts > 0] / max(counts.sum(), 1)
    return float((shares * np.log2(1 / shares)).sum())


def exposure_curve(counts: np.ndarray, points: int = 200) -> tuple[np.ndarray, np.ndarray]:
    """Shares of the catalogue, most shown items first, and the share of all slots that they take."""
    taken = np.append(0, np.cumsum(np.sort(counts)[::-1]))
    items = np.unique(np.round(np.linspace(0, 1, points) ** 2 * len(counts)).astype(int))
    return items / len(counts), ratio(taken[items], taken[-1])


def overlap(counts: np.ndarray, n_lists: int) -> float:
    """The share of one list that another user's list shows too, on average."""
    return float(ratio((counts * (counts - 1.0)).sum(), counts.sum() * (n_lists - 1)))

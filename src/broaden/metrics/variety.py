"""How much of what users go on to like a list covers, and how much of it is obscure."""

import numpy as np

from broaden._numeric.compute import parallel
from broaden._numeric.propagation import propagate
from broaden._numeric.sparse import Sparse, row_entries, row_numbers
from broaden.errors import InputError
from broaden.metrics.slots import as_codes, ratio


def interests_covered(lists: np.ndarray, liked: Sparse, categories: Sparse) -> np.ndarray:
    """Return the share of the categories of each user's held-out likings that their list touches.

    Parameters
    ----------
    lists : int array, users × N
        Or settings × users × N at once.
    liked : Sparse, users × items
        The held-out likings. Items past the last row of `categories` have no category.
    categories : Sparse, items × categories

    Returns
    -------
    float array, one a user
        NaN for a user with no liking in any category.

    Examples
    --------
    >>> items = {"item": [7, 8, 9], "genre": ["Drama", "Drama", "Western"]}
    >>> data = broaden.fit({"user": [1, 1, 1], "item": [7, 8, 9]}, "popular", items=items).data
    >>> metrics.interests_covered(np.array([[0, 1]]), data.histories.liked(), data.catalogue.groups()[1])
    array([0.5])
    """
    members = categories.lengthened(max(liked.width, len(categories)))
    stack = as_codes(lists, len(members)).reshape(-1, *lists.shape[-2:])
    if stack.shape[1] != len(liked):
        raise InputError(f"there are {stack.shape[1]} lists for {len(liked)} users")
    wanted = propagate(liked, members).as_sparse(members.width)

    def covered(own: np.ndarray) -> np.ndarray:
        offsets, entries = row_entries(members.offsets, own.ravel())
        touched = wanted.find(row_numbers(offsets) // own.shape[1], members.columns[entries])
        return wanted.row_sums(np.bincount(touched + 1, minlength=len(wanted.columns) + 1)[1:] > 0)

    return ratio(np.array(parallel(covered, stack)), wanted.sizes).reshape(lists.shape[:-1])


def barely_known(likers: np.ndarray, share: float = 0.01) -> np.ndarray:
    """Mark the items that are so rarely liked that together they have `share` of all likings.

    Parameters
    ----------
    likers : int array, one an item
        How many users like each.
    share : float

    Returns
    -------
    float array, one an item
        1 or 0. Items that tie at the boundary share it, as a fraction.

    Examples
    --------
    >>> metrics.barely_known(np.array([0, 1, 1, 98]))
    array([1. , 0.5, 0.5, 0. ])
    """
    counts, levels, items = np.unique(likers, return_inverse=True, return_counts=True)
    likings = counts * items
    room = share * likings.sum() - (likings.cumsum() - likings)
    return np.nan_to_num(ratio(room, likings), nan=1).clip(0, 1)[levels]

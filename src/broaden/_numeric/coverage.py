"""`cover`, the variety method for search. It is NumPy alone, so that `diversify` need not load Numba.

Each candidate stands for something that a reader may want. A pick covers those that resemble it, and the
vaguer the query, the more it pays to pick one that resembles what is left.
The best hit is first, and each later place goes to the greatest

    relevance + 3 / rank + w · (0.05 + vagueness · topicality) · how much of the pool it newly covers

Near-copies count once in every term, and a pick's copies are listed only when nothing else is left.
"""

from collections.abc import Callable

import numpy as np

from broaden.errors import InputError

_MOST_PLACES = 200  # that it chooses, as its time grows with the cube of their number
_MOST_BOUND = 2000
_COPY = 0.08  # the distance within which two are copies, as a share of the pool's width
_CENTRING = 0.95  # short of 1, so that a pool of copies keeps a direction
_LEAST_VAGUENESS = 0.05  # so that the top of the dial varies any list
_HEAD_START = 3  # of the best ranks, since fused scores hide how far they lead
# The longest step over the shortest, below which scores are ranks; measured ones differ far more.
_EVEN = 9.5  # not whole, or the last bit would decide for rounded scores
_LAST = np.float32(1e9)  # a penalty that outweighs any lead


def cover(
    scores: np.ndarray,
    products: np.ndarray,
    n: int,
    weight: float,
    placed: int = 0,
    closed: Callable[[list[int]], np.ndarray] | None = None,
) -> list[int]:
    """Return the positions of up to n candidates, in the order to show them.

    Candidates come best first, with their vectors' dot `products`. The first `placed` are on the list
    already, and `closed(picks)` selects those that may not come next. The products may begin with those
    of items in the places above the list, which have no scores and no positions.
    """
    if above := len(products) - len(scores):
        scores, n, placed = np.append(scores[:1].repeat(above), scores), n + above, placed + above
    cosines, unknown = _cosines(products)
    copies = _copies(cosines)
    originals = copies.argmax(axis=1) == np.arange(len(scores))
    counted = originals.astype(np.float32)
    ranks = np.add.accumulate(counted)
    shares = counted / ranks[-1]
    centrality = cosines.dot(shares)
    alike = _resemblance(cosines, centrality, shares)

    relevance = _standardised(scores, originals, ranks)
    # A vague query lies amid its results, so that the central ones score best. A precise one points at a few.
    vagueness = _explained(relevance, centrality, shares)
    lift = _LEAST_VAGUENESS + vagueness * _topical(relevance, shares, ranks)
    relevance += _HEAD_START / ranks
    if unknown is not None:  # it may keep a place that its score has earned, and is lifted into none
        relevance[n:][unknown[n:]] -= _LAST / 2
    coverage = alike.dot(counted)
    worth = lift * (weight / coverage.item(coverage.argmax()))

    picks, uncovered = [0], counted * (1 - alike[0])
    for place in range(1, min(n, len(scores), above + _MOST_PLACES)):
        np.subtract(relevance, _LAST, out=relevance, where=copies[picks[-1]])
        relevance[picks[-1]] = -np.inf
        gain = relevance + worth * uncovered * alike.dot(uncovered)
        if closed and place >= placed:
            gain[above:][closed([pick - above for pick in picks[above:]])] = -np.inf
        pick = place if place < placed else int(gain.argmax())
        if gain[pick] == -np.inf:
            break
        picks.append(pick)
        uncovered -= uncovered * alike[pick]
    return [pick - above for pick in picks[above:]]


def bound_for(n: int, bound: int | None) -> int:
    """Return how many of the best candidates are covered and chosen from."""
    if bound is not None and bound > _MOST_BOUND:
        raise InputError(f"cover chooses among at most {_MOST_BOUND:,} candidates, not {bound:,}")
    places = min(n, _MOST_PLACES)
    return max(bound or max(100, 5 * places), places)


def weight_for(variety: float, weight: float | None) -> float:
    """Return the weight of coverage: the one that was given, or else the dial's."""
    return 4.8 * variety / (1.1 - variety) if weight is None else weight


def _cosines(products: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the cosines, and which vectors are zero, if any. Those lie as far off as the pool is wide."""
    squares = products.diagonal()
    if np.count_nonzero(squares) == len(squares):
        scaling = squares**-0.5
        return products * scaling[:, None].dot(scaling[None]), None  # BLAS makes outer products fastest
    known = squares != 0
    among_known = _cosines(products[np.ix_(known, known)])[0]
    cosines = np.full_like(products, among_known.min() if known.sum() > 1 else 0)
    cosines[np.ix_(known, known)] = among_known
    np.fill_diagonal(cosines, 1)
    return cosines, ~known


def _copies(cosines: np.ndarray) -> np.ndarray:
    """Return which pairs are near-copies. How near goes by the pool, as models' cosines differ in range."""
    width = 1 - max(cosines.item(0, cosines[0].argmin()), 0)
    return cosines > 1 - _COPY * width - 1e-5


def _resemblance(cosines: np.ndarray, centrality: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return the squared positive cosines about the pool's mean, so that what all share does not count."""
    shared = _CENTRING * centrality - _CENTRING**2 / 2 * float(centrality.dot(shares))
    scaling = (1 - 2 * shared) ** -0.5
    alike = cosines - shared
    alike -= shared[:, None]
    alike *= scaling[:, None].dot(scaling[None])
    return np.square(alike.clip(0, 1, alike), alike)


def _standardised(scores: np.ndarray, originals: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Return the scores about their median, in a unit that ties, copies and outliers do not move."""
    halves = np.multiply(scores, 0.5, dtype=np.float64)  # whole scores may be too large to subtract
    falling = halves[originals]
    steps = falling[:-1] - falling[1:]
    steps = steps[steps > 0]
    steps.sort()
    if len(steps) > 4 and steps.item(-1) < _EVEN * steps.item(0):
        return -np.log(ranks)  # as real scores fall
    middle = falling.item((len(falling) - 1) // 2)
    unit = steps.item((len(steps) - 1) // 2) * (len(steps) + 1) if len(steps) else 1
    return ((halves - middle).clip(-1e12 * unit, 1e6 * unit) / unit).astype(np.float32)


def _topical(relevance: np.ndarray, shares: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Return how surely each is on the topic: 1 from the mean score up, falling to 0 at the worst."""
    lead = np.minimum(relevance, _HEAD_START)  # an outlier must not lift the mean
    lead -= relevance[ranks.argmax()]
    mean = float(lead.dot(shares))
    return np.minimum(lead, mean) / mean if mean else np.ones_like(lead)


def _explained(scores: np.ndarray, centrality: np.ndarray, shares: np.ndarray) -> float:
    """Return the squared correlation of the two, or 0 if it is negative."""
    both = np.array((scores, centrality))
    both -= both.dot(shares)[:, None]
    (score_variance, covariance), (_, variance) = (both * shares).dot(both.T).tolist()
    return max(covariance, 0) ** 2 / (score_variance * variance + 1e-14)

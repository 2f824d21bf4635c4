"""Stochastic gradient descent on ratings, on several threads and the same on any number of them.

Users and items are cut into stripes. In turn t, user stripe s meets item stripe s XOR t, so the blocks of a
turn share no factors (Gemulla et al. 2011). Under that schedule an aligned group of w stripes keeps to
itself for w turns, and a thread runs them without waiting. Each row meets its ratings in the same order
however the stripes are grouped.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from broaden._numeric.compute import aligned_zeros, kernel, parallel
from broaden._numeric.machine import thread_count
from broaden._numeric.progress import track
from broaden._numeric.sparse import offsets_of
from broaden.predictors.factors.least_squares import random_factors

_FIRST_SIZE = 0.02  # of the random factors
_RATINGS_A_BLOCK = 15_000
_MOST_STRIPES = 16
_LANES = 16  # floats in a cache line


class Ratings(NamedTuple):
    users: np.ndarray  # int32
    items: np.ndarray  # int32
    values: np.ndarray  # float32


def descend(
    ratings: Ratings,
    counts: tuple[np.ndarray, np.ndarray],
    factors: int,
    epochs: int,
    rate: float,
    penalty: float,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Learn and return p, q, b_u and b_i. `counts` are each user's and each item's number of ratings."""
    lines = (0,) * -(-factors // _LANES)
    p, q = (aligned_zeros(len(side), _LANES * len(lines)) for side in counts)  # the padding stays zero
    for padded, side in zip((p, q), counts, strict=True):
        padded[:, :factors] = random_factors(side > 0, factors, _FIRST_SIZE, rng)
    biases = np.zeros(len(p), np.float32), np.zeros(len(q), np.float32)
    arguments = p, q, *biases, np.float32(rate), np.float32(penalty), lines
    rounds = rounds_of(ratings, counts, rng)
    for _ in track(range(epochs), "Learning factors", epochs):
        for tasks in rounds:
            parallel(lambda task: _update(*task, *arguments), tasks)
    return p[:, :factors], q[:, :factors], *biases


def rounds_of(
    ratings: Ratings, counts: tuple[np.ndarray, np.ndarray], rng: np.random.Generator
) -> list[list[Ratings]]:
    """Split the ratings into rounds of one task a thread, by stripes of about equal counts."""
    total = len(ratings.values)
    stripes = min(2 ** round(np.log2(max(total / _RATINGS_A_BLOCK, 1)) / 2), _MOST_STRIPES)
    groups = min(2 ** int(np.log2(thread_count())), stripes)
    width = stripes // groups
    row, column = np.indices((stripes, stripes))
    turn = row ^ column
    order = turn // width, row // width, turn % width, row % width
    places = np.ravel_multi_index(order, (groups, groups, width, width)).astype(np.uint8)
    rows, columns = (((side.cumsum() - side) * stripes // max(total, 1)).astype(np.uint8) for side in counts)
    blocks = places.take(rows.take(ratings.users) * stripes + columns.take(ratings.items))
    bounds = offsets_of(np.bincount(blocks, minlength=stripes**2))
    shuffled = Ratings(*map(np.empty_like, ratings))
    _shuffle_into_blocks(
        *ratings, blocks, rng.integers(2**32, size=total, dtype=np.uint32), bounds, bounds.copy(), *shuffled
    )
    tasks = [
        Ratings(*(part[start:stop] for part in shuffled)) for start, stop in pairwise(bounds[:: width**2])
    ]
    return [tasks[start : start + groups] for start in range(0, len(tasks), groups)]


@kernel
def _shuffle_into_blocks(
    users: np.ndarray,
    items: np.ndarray,
    values: np.ndarray,
    blocks: np.ndarray,
    draws: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    out_users: np.ndarray,
    out_items: np.ndarray,
    out_values: np.ndarray,
) -> None:
    """Put each rating at a random place in its block, and move the one that was there to the end."""
    for entry in range(len(values)):
        start, end = starts[blocks[entry]], ends[blocks[entry]]
        ends[blocks[entry]] = end + 1
        place = start + (np.int64(draws[entry]) * (end - start + 1) >> 32)
        out_users[end], out_items[end] = out_users[place], out_items[place]
        out_values[end] = out_values[place]
        out_users[place], out_items[place], out_values[place] = users[entry], items[entry], values[entry]


@kernel
def _update(
    users: np.ndarray,
    items: np.ndarray,
    values: np.ndarray,
    p: np.ndarray,
    q: np.ndarray,
    user_biases: np.ndarray,
    item_biases: np.ndarray,
    rate: float,
    penalty: float,
    lines: tuple[int, ...],
) -> None:
    width = _LANES * len(lines)  # a tuple's length is known when compiling, so the loops unroll
    kept = np.float32(1) - rate * penalty
    for entry in range(len(values)):
        user, item = np.uint32(users[entry]), np.uint32(items[entry])
        p_u, q_i, dot = p[user], q[item], np.float32(0)
        for f in range(width):
            dot += p_u[f] * q_i[f]
        step = rate * (values[entry] - user_biases[user] - item_biases[item] - dot)
        user_biases[user] = kept * user_biases[user] + step
        item_biases[item] = kept * item_biases[item] + step
        for f in range(width):
            p_u[f], q_i[f] = kept * p_u[f] + step * q_i[f], kept * q_i[f] + step * p_u[f]

"""`profile`: share the list among the parts of the user's own history (Zhang & Hurley 2009).

The history is clustered, and each candidate goes to the part that it is most like on average.

    gain = relevance − w · how many of those taken are in the candidate's part
"""

from typing import Any

import numpy as np

from broaden._numeric.kernels import inlined, kernel
from broaden._numeric.pool import Pool
from broaden.similarity.space import similarities
from broaden.variety.context import Context
from broaden.variety.loop import pick_greedily, run

PARTS = 5
SAMPLE = 48  # a longer history is thinned evenly


def select(pool: Pool, context: Context) -> np.ndarray:
    tastes, weight = context.liked(pool), context.weight(12 / context.n)
    return run(
        _select, pool, context, context.similarity.space.reader(), tastes.offsets, tastes.columns, weight
    )


@kernel
def split_profile(reader: Any, members: np.ndarray) -> np.ndarray:
    """Each member's part. Centres are members, each the farthest from the centres before it."""
    parts, nearest = np.zeros(len(members), np.int32), np.zeros(len(members), np.float32)
    closeness, centre = np.empty(len(members), np.float32), 0
    for part in range(min(PARTS, len(members))):
        similarities(reader, members[centre], members, closeness)
        closeness[centre] = np.inf
        for k in range(len(members)):
            if part == 0 or closeness[k] > nearest[k]:
                parts[k], nearest[k] = part, closeness[k]
        for k in range(len(members)):
            centre = k if nearest[k] < nearest[centre] else centre
    return parts


@kernel
def _match(reader: Any, history: np.ndarray, items: np.ndarray, work: np.ndarray, spare: np.ndarray) -> None:
    """Write each candidate's part to `work[0]`."""
    members = np.empty(min(len(history), SAMPLE), np.int32)
    for k in range(len(members)):
        members[k] = history[k * len(history) // len(members)]
    parts = split_profile(reader, members)
    for part in range(min(PARTS, len(members))):
        count = 0
        for member in range(len(members)):
            if parts[member] == part:
                similarities(reader, members[member], items, spare)
                for k in range(len(items)):
                    work[1, k] = work[1, k] + spare[k] if count else spare[k]
                count += 1
        for k in range(len(items)):
            if part == 0 or work[1, k] / count > work[2, k]:
                work[0, k], work[2, k] = part, work[1, k] / count


@inlined
def _gains(
    state: Any, row: int, step: int, last: int, part: Any, items: Any, relevance: Any, work: Any, gains: Any
) -> None:
    reader, offsets, tastes, weight = state
    if step == 0:
        _match(reader, tastes[offsets[row] : offsets[row + 1]], items, work, gains)
    for k in range(len(items)):
        work[1, k] = work[1, k] + (work[0, k] == work[0, last]) if step else 0
        gains[k] = relevance[k] - weight * work[1, k]


@kernel
def _select(task: Any, state: Any) -> None:
    pick_greedily(task, state, _gains)

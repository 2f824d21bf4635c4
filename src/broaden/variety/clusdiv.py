"""`clusdiv`: no cluster holds more than `cluster_cap` of the list (Karakaya 2012, Algorithm 1, corrected).

Each slot above the cap moves from its cluster a to the cluster b, below the cap and with a candidate to
spare, that has the greatest (1 − similarity(a, b)) / (b's slots + 1). Each cluster fills its slots with
its best candidates.
"""

from typing import NamedTuple

import numpy as np

from broaden._numeric.compute import kernel
from broaden._numeric.pool import Pool
from broaden.similarity.clusters import Clusters
from broaden.variety.context import Context


class Shortlists(NamedTuple):
    positions: np.ndarray  # rows × clusters × n: each cluster's best candidates
    lengths: np.ndarray  # rows × clusters
    plain: np.ndarray  # rows × clusters: how many of the plain top n each cluster has


def cap_for(variety: float, n: int, clusters: int) -> int:
    """Most of the change comes at low caps, so the dial hurries through the high ones."""
    lowest = -(-n // clusters)
    return round(lowest + (n - lowest) * (1 - variety) ** 2)


def select(pool: Pool, context: Context) -> np.ndarray:
    clusters = context.similarity.clusters
    cap = context.settings.cluster_cap or cap_for(context.settings.variety, context.n, len(clusters))
    return allotted(shortlists(pool, clusters, context.n), clusters, min(cap, context.n))


def shortlists(pool: Pool, clusters: Clusters, n: int) -> Shortlists:
    shape = len(pool.sizes), len(clusters)
    lists = Shortlists(np.empty((*shape, n), np.int32), np.zeros(shape, np.int32), np.zeros(shape, np.int32))
    _shortlist(pool.items, pool.sizes, clusters.labels, *lists)
    return lists


def allotted(lists: Shortlists, clusters: Clusters, cap: int) -> np.ndarray:
    """The online step, whose cost does not depend on the size of the catalogue."""
    picks = np.full(lists.positions.shape[::2], -1, np.int32)
    _allot(*lists, clusters.similarity, int(cap), picks)
    return picks


@kernel
def _shortlist(
    items: np.ndarray,
    sizes: np.ndarray,
    labels: np.ndarray,
    positions: np.ndarray,
    lengths: np.ndarray,
    plain: np.ndarray,
) -> None:
    n = positions.shape[2]
    for row in range(len(sizes)):
        for position in range(sizes[row]):
            cluster = np.uint32(labels[np.uint32(items[row, position])])
            length = lengths[row, cluster]
            if length < n:
                positions[row, cluster, length], lengths[row, cluster] = position, length + 1
                plain[row, cluster] += position < n


@kernel
def _allot(
    positions: np.ndarray,
    lengths: np.ndarray,
    plain: np.ndarray,
    similarity: np.ndarray,
    cap: int,
    picks: np.ndarray,
) -> None:
    count = len(similarity)
    slots, welcome = np.empty(count, np.int32), np.empty(count, np.float32)
    for row in range(len(picks)):
        for b in range(count):
            slots[b] = plain[row, b]
            welcome[b] = 1 / np.float32(slots[b] + 1) if slots[b] < min(cap, lengths[row, b]) else 0
        for a in range(count):
            while slots[a] > cap:
                best, most = -1, np.float32(0)
                for b in range(count):
                    pull = max(np.float32(1) - similarity[a, b], np.float32(1e-9)) * welcome[b]
                    if pull > most:
                        best, most = b, pull
                if best < 0:
                    break
                slots[a] -= 1
                slots[best] += 1
                welcome[best] = (
                    1 / np.float32(slots[best] + 1) if slots[best] < min(cap, lengths[row, best]) else 0
                )
        filled = 0
        for cluster in range(count):
            for place in range(slots[cluster]):
                picks[row, filled] = positions[row, cluster, place]
                filled += 1

"""Links between items that are taken close together: what comes next, what follows and what precedes."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from broaden._numeric.compute import kernel, parallel, spans
from broaden._numeric.products import keep_largest
from broaden._numeric.sparse import Sparse, offsets_of, row_entries, row_numbers
from broaden.data.events import grouped
from broaden.data.histories import Histories
from broaden.data.trend import Trend
from broaden.predictors.next.sequences import Sequences

KINDS = 3
_WINDOW = 20  # positives on either side
_NEAR, _FAR = 0.3, 0.85  # what is left of a pair's weight for each positive between the two
_HALF_LIFE = 1.5  # horizons
_PRIOR = 5.0
_OLDEST = 10  # half-lives


def _profiles() -> np.ndarray:
    """Return each kind's weight by distance, for a later target, an earlier one, and one at the same time."""
    near, far = ((1 - rate) * rate ** np.arange(_WINDOW) for rate in (_NEAR, _FAR))
    none, tied = np.zeros(_WINDOW), np.full(_WINDOW, 0.5 / _WINDOW)
    kinds = np.array([[near, far, none], [none, none, far], [tied, tied, tied]], np.float32)
    return np.ascontiguousarray(kinds.transpose(0, 2, 1))


@dataclass(frozen=True, eq=False)
class Links:
    """Each item's strongest links. Those of different users add up, but for the links that either dropped."""

    offsets: np.ndarray  # int64
    targets: np.ndarray  # int32
    counts: np.ndarray  # float32, links × KINDS
    totals: np.ndarray  # float32, items × KINDS: the sums before any link was dropped
    usual: np.ndarray  # float32: how much each item is taken, weighed as the links' targets are
    keep: int

    @classmethod
    def of(cls, histories: Histories, trend: Trend | None, keep: np.ndarray) -> "Links":
        """Count the links, and `keep` so many an item. With a trend, each fades with its target's age."""
        n_items = histories.n_items
        weights, usual = _faded(histories, trend)
        items, strengths, moments, windows = _sequences(histories, weights)
        starts, places = grouped(items, n_items)
        room = np.minimum(2 * _WINDOW * np.diff(starts), keep)
        totals, profiles = np.zeros((n_items, KINDS), np.float32), _profiles()

        def count(span: tuple[int, int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            most = int(room[slice(*span)].sum()) + 1
            sizes, keys = np.zeros(span[1] - span[0], np.int64), np.empty(most, np.int64)
            counts = np.empty((most, KINDS), np.float32)
            scratch = np.zeros((n_items, KINDS + 1), np.float32), np.empty(n_items + 1, np.int32)
            selecting = np.empty(n_items, np.int64), np.empty(256, np.int32)
            sequences = starts, places, items, strengths, moments, windows
            end = _count(*span, *sequences, profiles, room, *scratch, *selecting, totals, sizes, keys, counts)
            return sizes, keys[:end].astype(np.int32), counts[:end].copy()

        parts = parallel(count, spans(n_items, max(256, n_items // 64)))
        sizes, targets, counts = map(np.concatenate, zip(*parts, strict=True))
        return cls(offsets_of(sizes), targets, counts, totals, usual, int(keep.max()))

    def __add__(self, other: "Links") -> "Links":
        size = len(self.usual)
        pairs = [row_numbers(part.offsets) * np.int64(size) + part.targets for part in (self, other)]
        keys, places = np.unique(np.concatenate(pairs), return_inverse=True)
        both = np.concatenate([self.counts, other.counts])
        counts = np.stack([np.bincount(places, kind, len(keys)) for kind in both.T], 1, dtype=np.float32)
        offsets, targets = offsets_of(np.bincount(keys // size, minlength=size)), keys % size
        totals, usual = self.totals + other.totals, self.usual + other.usual
        whole = Links(offsets, targets.astype(np.int32), counts, totals, usual, self.keep)
        return whole.strongest(np.full(size, self.keep))

    def strongest(self, keep: np.ndarray) -> "Links":
        """Return at most `keep[i]` links for each item i."""
        sizes, sources = np.diff(self.offsets), row_numbers(self.offsets)
        if (sizes <= keep).all():
            return self
        order = np.lexsort((-self.targets, -self.counts.sum(axis=1), sources))
        kept = order[np.arange(len(order)) - self.offsets[sources] < keep[sources]]
        offsets = offsets_of(np.minimum(sizes, keep))
        return replace(self, offsets=offsets, targets=self.targets[kept], counts=self.counts[kept])

    @cached_property
    def scales(self) -> np.ndarray:
        """The factors, items × KINDS, that turn the counts of an item's links into chances."""
        return 1 / (self.totals + np.float32(_PRIOR))

    @cached_property
    def spare(self) -> np.ndarray:
        """Items × KINDS: the chance that an item's links leave over, which is spread as `shares`."""
        kept, filled = np.zeros_like(self.scales), np.diff(self.offsets) > 0
        kept[filled] = np.add.reduceat(self.counts, self.offsets[:-1][filled])
        return (1 - kept * self.scales).clip(0, 1)

    @cached_property
    def shares(self) -> np.ndarray:
        return self.usual / np.float32(max(self.usual.sum(dtype=np.float64), 1e-9))

    @cached_property
    def chances(self) -> Sparse:
        """Each link's chance, summed over the kinds. A row's targets are in no order."""
        values = np.einsum("ij,ij->i", self.counts, self.scales.repeat(np.diff(self.offsets), axis=0))
        return Sparse(self.offsets, self.targets, values, len(self.usual))

    @cached_property
    def widest(self) -> int:
        return int(np.diff(self.offsets).max(initial=0))


def _faded(histories: Histories, trend: Trend | None) -> tuple[np.ndarray, np.ndarray]:
    """Return each positive's weight after fading by age, and each item's sum of those.

    A positive without a date counts as one from the log's start.
    """
    weights, usual = histories.weights.clip(0, 1), np.zeros(histories.n_items)
    for start, stop in spans(len(weights), 2**20):  # a part at a time, to spare memory
        if trend and histories.times is not None:
            times, first = histories.times[start:stop], np.fmin.reduce(trend.first, initial=trend.now)
            ages = trend.now - np.where(trend.clock.dated(times), times, first)
            ages = (ages / (_HALF_LIFE * trend.clock.horizon)).clip(max=_OLDEST)
            weights[start:stop] *= np.exp2(-ages, dtype=np.float32) * (ages < _OLDEST)
        usual += np.bincount(histories.items[start:stop], weights[start:stop], len(usual))
    return weights, usual.astype(np.float32)


def _sequences(histories: Histories, weights: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the positives that lie near one with a weight, user by user in order of time.

    They come as items, weights, numbers that are equal for the same moment, and each one's window: the
    distances to the first and the last positive that it links to.
    """
    size = len(weights)
    columns = np.empty(size, np.int32), np.empty(size, np.float32), np.empty(size, np.int32)
    windows = np.empty((size, 2), np.int8)
    end = 0
    for start, stop in spans(len(histories), 2**17):  # the order takes 12 bytes an entry
        block, own = histories.span(start, stop), weights[histories.offsets[start] : histories.offsets[stop]]
        active = np.flatnonzero(block.preferences().row_sums(own))
        if 2 * len(active) < len(block):  # sorting the others would be most of the work
            block, own = block.take(active), own[row_entries(block.offsets, active)[1]]
        end = _lay_out(*Sequences.of(block), block.items, own, end, *columns, windows)
    return tuple(column[:end] for column in (*columns, windows))


@kernel
def _lay_out(
    starts: np.ndarray,
    stops: np.ndarray,
    entries: np.ndarray,
    times: np.ndarray,
    items: np.ndarray,
    weights: np.ndarray,
    end: int,
    out_items: np.ndarray,
    out_weights: np.ndarray,
    moments: np.ndarray,
    windows: np.ndarray,
) -> int:
    for row in range(len(starts)):
        first = weighed = starts[row]
        while weighed < stops[row] and weights[first + entries[weighed]] == 0:
            weighed += 1
        if weighed == stops[row] or stops[row] - first < 2:
            continue
        user = end
        for place in range(max(first, weighed - _WINDOW), stops[row]):
            out_items[end], out_weights[end] = items[first + entries[place]], weights[first + entries[place]]
            moments[end] = moments[end - 1] if end > user and times[place] == times[place - 1] else end
            windows[end, 0] = max(weighed - place, -_WINDOW)
            windows[end, 1] = min(stops[row] - 1 - place, _WINDOW)
            end += 1
    return end


@kernel
def _count(
    start: int,
    stop: int,
    starts: np.ndarray,
    places: np.ndarray,
    items: np.ndarray,
    weights: np.ndarray,
    moments: np.ndarray,
    windows: np.ndarray,
    profiles: np.ndarray,
    room: np.ndarray,
    sums: np.ndarray,
    touched: np.ndarray,
    keys: np.ndarray,
    bins: np.ndarray,
    totals: np.ndarray,
    sizes: np.ndarray,
    out_keys: np.ndarray,
    out_counts: np.ndarray,
) -> int:
    """Count and keep the strongest links of the items from `start` to `stop`.

    A key holds a link's strength above its target. The last column of `sums` marks a touched target.
    """
    end = 0
    for source in range(start, stop):
        found = 0
        for place in places[starts[source] : starts[source + 1]]:
            moment, low, high = moments[place], np.int64(windows[place, 0]), np.int64(windows[place, 1])
            for side in range(2):
                step, nearest, farthest = (-1, 1, -low) if side else (1, low if low > 1 else 1, high)
                for distance in range(nearest - 1, farthest):
                    other = np.uint32(place + step * (distance + 1))
                    target, weight = np.uint32(items[other]), weights[other]
                    if weight == 0:
                        continue
                    touched[np.uint32(found)] = target
                    found += sums[target, KINDS] == 0
                    sums[target, KINDS] = 1
                    relation = np.uint32(2 if moments[other] == moment else side)
                    for kind in range(KINDS):
                        sums[target, kind] += weight * profiles[relation, np.uint32(distance), kind]
        for k in range(found):
            target, strength = np.uint32(touched[k]), np.float32(0)
            for kind in range(KINDS):
                totals[source, kind] += sums[target, kind]
                strength += sums[target, kind]
            keys[k] = (np.int64(np.float32(strength).view(np.int32)) << 32) | np.int64(target)
        first, end = end, keep_largest(keys, found, room[source], bins, out_keys, end)
        for link in range(first, end):
            for kind in range(KINDS):
                out_counts[link, kind] = sums[out_keys[link] & 0xFFFF_FFFF, kind]
        for k in range(found):
            for kind in range(KINDS + 1):
                sums[np.uint32(touched[k]), kind] = 0
        sizes[source - start] = end - first
    return end

"""Products of sparse matrices: with a dense one, all as a dense table, or only the largest of each row."""

from itertools import pairwise
from typing import Any

import numpy as np

from broaden._numeric.compute import kernel, parallel, run_spans, spans, stream
from broaden._numeric.progress import track
from broaden._numeric.sparse import Sparse, offsets_of

_GRAM_PARTS = 24  # each part passes over every row once
_MIRROR_TILE = 128
_ROWS_A_TASK = 512
_BINS = 256
_LOW = 0xFFFF_FFFF


def gram(rows: Sparse) -> np.ndarray:
    """Return the Gram matrix XᵀX as float32, width × width."""
    products = np.zeros((rows.width, rows.width), np.float32)
    parts = spans(rows.width, max(64, -(-rows.width // _GRAM_PARTS)))
    parallel(lambda part: _add_lower_products(*part, *rows.arrays, products), parts)
    mirror(products)
    return products


def mirror(matrix: np.ndarray) -> None:
    """Copy a square matrix's lower triangle over its upper one."""

    def fill(start: int, stop: int) -> None:
        corner = matrix[start:stop, start:stop]
        corner[:] = np.tril(corner) + np.tril(corner, -1).T
        for low, high in spans(start, 4 * _MIRROR_TILE):
            matrix[low:high, start:stop] = matrix[start:stop, low:high].T

    run_spans(fill, len(matrix), _MIRROR_TILE)


@kernel
def _add_lower_products(
    start: int, stop: int, offsets: np.ndarray, columns: np.ndarray, values: np.ndarray, products: np.ndarray
) -> None:
    for row in range(len(offsets) - 1):
        first = offsets[row]
        for entry in range(first, offsets[row + 1]):
            column = columns[entry]
            if column >= stop:
                break
            if column >= start:
                sums, value = products[column], values[entry]
                # Unsigned positions spare Numba's test for negative ones.
                for other in range(np.uint64(first), np.uint64(entry + 1)):
                    sums[np.uint32(columns[other])] += value * values[other]


def times(rows: Sparse, matrix: np.ndarray) -> np.ndarray:
    """Return sparse rows times a float32 matrix. No row's rounding depends on the other rows."""
    product = np.empty((len(rows), matrix.shape[1]), np.float32)
    _multiply(*rows.arrays, np.ascontiguousarray(matrix), product)
    return product


@kernel
def _multiply(
    offsets: np.ndarray, columns: np.ndarray, values: np.ndarray, matrix: np.ndarray, product: np.ndarray
) -> None:
    for row in range(len(product)):
        weighted_rows(columns, values, offsets[row], offsets[row + 1], matrix, 0, product[row])


@kernel
def weighted_rows(
    rows: np.ndarray,
    weights: np.ndarray,
    first: int,
    stop: int,
    table: np.ndarray,
    start: int,
    sums: np.ndarray,
) -> None:
    """Write Σ weights[e] · table[rows[e], start:] for e from `first` to `stop`, eight at a time."""
    for k in range(len(sums)):
        sums[k] = 0
    given = rows, weights, stop, table, start
    for entry in range(first, stop, 8):
        (a, row_a), (b, row_b) = _term(given, entry), _term(given, entry + 1)
        (c, row_c), (d, row_d) = _term(given, entry + 2), _term(given, entry + 3)
        (e, row_e), (f, row_f) = _term(given, entry + 4), _term(given, entry + 5)
        (g, row_g), (h, row_h) = _term(given, entry + 6), _term(given, entry + 7)
        for k in range(len(sums)):
            half = a * row_a[k] + b * row_b[k] + c * row_c[k] + d * row_d[k]
            sums[k] += half + e * row_e[k] + f * row_f[k] + g * row_g[k] + h * row_h[k]


@kernel
def _term(given: Any, entry: int) -> tuple[np.float32, np.ndarray]:
    """Return an entry's weight and its row. Past the end, the last entry is read again with a weight of 0."""
    rows, weights, stop, table, start = given
    own = np.uint64(min(entry, stop - 1))
    return weights[own] * np.float32(entry < stop), table[np.uint32(rows[own]), np.uint64(start) :]


def top_products(
    vectors: Sparse,
    keep: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    by_column: Sparse | None = None,
) -> Sparse:
    """Return each row's largest dot products with the other rows.

    Row i keeps the `keep[i]` largest of left[i]·right[j]·<v_i, v_j>. Products of zero are left out, and ties
    go to the lower j. The time taken is the sum of the squared column sizes.
    `by_column` is `vectors.transposed()`, where the caller has it.
    """
    count = len(vectors)
    by_column = vectors.transposed() if by_column is None else by_column
    work = vectors.row_sums(by_column.sizes.astype(np.int32)[vectors.columns]).astype(np.int64)
    room = np.minimum(np.minimum(keep, work), count)
    factors = right.astype(np.float32)

    def best_of(span: tuple[int, int]) -> Sparse:
        start, stop = span
        offsets, kept = np.zeros(stop - start + 1, np.int64), np.empty(room[start:stop].sum() + 1, np.int64)
        scratch = np.zeros(count, np.float32), np.empty(count + 1, np.int64), np.empty(_BINS, np.int32)
        _best_products(
            start, stop, *vectors.arrays, *by_column.arrays, work, room, factors, *scratch, offsets, kept
        )
        for low, high in pairwise(offsets.tolist()):
            kept[low:high].sort()
        kept = kept[: offsets[-1]]
        best = Sparse(offsets, (kept >> 32).astype(np.int32), kept.astype(np.int32).view(np.float32), count)
        return best.scaled(left[start:stop])

    tasks = spans(count, _ROWS_A_TASK)
    return stacked(list(track(stream(best_of, tasks), "Finding neighbours", len(tasks))), count)


def stacked(parts: list[Sparse], width: int) -> Sparse:
    """Stack the parts' rows into one matrix."""
    parts = parts or [Sparse.empty(0)]
    offsets = offsets_of(np.concatenate([part.sizes for part in parts]))
    columns, values = np.concatenate([p.columns for p in parts]), np.concatenate([p.values for p in parts])
    return Sparse(offsets, columns, values, width)


@kernel
def _rising(bits: int) -> int:
    """Map a float32's bits to an integer of the same order. The map is its own inverse."""
    return bits ^ ((bits >> 31) & 0x7FFF_FFFF)


@kernel
def _best_products(
    start: int,
    stop: int,
    offsets: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    column_offsets: np.ndarray,
    column_rows: np.ndarray,
    column_values: np.ndarray,
    work: np.ndarray,
    room: np.ndarray,
    factors: np.ndarray,
    sums: np.ndarray,
    keys: np.ndarray,
    bins: np.ndarray,
    out_offsets: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write each row's largest products to `out`, each as its column above the bits of its value."""
    for row in range(start, stop):
        base = out_offsets[row - start + 1] = out_offsets[row - start]
        if not room[row]:
            continue
        crowded = 2 * work[row] >= len(sums)  # then scanning every sum beats noting the touched ones
        found = len(sums) if crowded else 0
        for entry in range(offsets[row], offsets[row + 1]):
            column, value = columns[entry], values[entry]
            for place in range(np.uint64(column_offsets[column]), np.uint64(column_offsets[column + 1])):
                other = np.uint32(column_rows[place])
                if not crowded:
                    keys[np.uint32(found)] = other
                    found += sums[other] == 0
                sums[other] += value * column_values[place]
        sums[row], size = 0, 0
        for touched in range(found):  # write first and count after: the test cannot be predicted
            other = np.uint32(touched if crowded else keys[touched])
            product = np.float32(sums[other] * factors[other])
            sums[other] = 0
            keys[np.uint32(size)] = (_rising(np.int64(product.view(np.int32))) << 32) | (_LOW - other)
            size += product != 0
        end = keep_largest(keys, size, room[row], bins, out, base)
        for kept in range(base, end):
            out[kept] = ((~out[kept] & _LOW) << 32) | (_rising(out[kept] >> 32) & _LOW)
        out_offsets[row - start + 1] = end


@kernel
def keep_largest(
    keys: np.ndarray, size: int, wanted: int, bins: np.ndarray, out: np.ndarray, end: int
) -> int:
    """Append the `wanted` largest of `size` distinct keys to `out`, and return its new end.

    The keys are dealt into bins. Those above the bin that holds the cut are in, and that bin is dealt again.
    """
    while size > wanted:
        lowest = highest = keys[0]
        for k in range(size):
            lowest, highest = min(lowest, keys[k]), max(highest, keys[k])
        shift = 56
        while shift and (highest >> (shift - 1)) - (lowest >> (shift - 1)) < len(bins):
            shift -= 1
        floor = lowest >> shift
        for place in range(len(bins)):
            bins[place] = 0
        for k in range(size):
            bins[np.uint32((keys[k] >> shift) - floor)] += 1
        cut = len(bins) - 1
        while bins[cut] < wanted:
            wanted -= bins[cut]
            cut -= 1
        left = 0
        for k in range(size):
            key = keys[k]
            out[np.uint64(end)] = keys[np.uint32(left)] = key
            end += (key >> shift) - floor > cut
            left += (key >> shift) - floor == cut
        size = left
    for k in range(size):
        out[end + k] = keys[k]
    return end + size

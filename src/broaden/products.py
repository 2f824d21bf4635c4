"""Products of sparse matrices: all of them as a dense table, or only the largest of each row."""

import numpy as np

from broaden.compute import kernel, parallel, run_spans, spans, stream
from broaden.progress import track
from broaden.sparse import Sparse, offsets_of, row_numbers

_GRAM_PARTS = 24  # each part passes over every row once
_MIRROR_TILE = 128
_ROWS_A_TASK = 512


def gram(rows: Sparse) -> np.ndarray:
    """XᵀX as float32, width × width."""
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


def top_products(
    vectors: Sparse,
    keep: int | np.ndarray,
    left: np.ndarray | None = None,
    right: np.ndarray | None = None,
    holders: Sparse | None = None,
) -> Sparse:
    """For each row i, the `keep[i]` largest of left[i]·right[j]·<v_i, v_j> over the other rows j.

    Products of zero are left out, and ties go to the lower j. The time taken is the sum of the
    squared column sizes. `holders` is `vectors.transposed()`, where the caller has it.
    """
    count = len(vectors)
    holders = vectors.transposed() if holders is None else holders
    work = vectors.row_sums(holders.sizes.astype(np.int32)[vectors.columns]).astype(np.int64)
    room = np.minimum(np.minimum(keep, work), count)
    factors = np.ones(count, np.float32) if right is None else right.astype(np.float32)

    def best_of(span: tuple[int, int]) -> Sparse:
        start, stop = span
        offsets, space = np.zeros(stop - start + 1, np.int64), int(room[start:stop].sum())
        columns, values = np.empty(space, np.int32), np.empty(space, np.float32)
        scratch = np.zeros(count, np.float32), np.empty(count, np.int32)
        inputs = *vectors.arrays, *holders.arrays, work, room, factors
        _best_products(start, stop, *inputs, *scratch, offsets, columns, values)
        order = np.argsort(row_numbers(offsets) * np.int64(count) + columns[: offsets[-1]])
        best = Sparse(offsets, columns[order], values[order], count)
        return best if left is None else best.scaled(left[start:stop])

    tasks = spans(count, _ROWS_A_TASK)
    return stacked(list(track(stream(best_of, tasks), "Finding neighbours", len(tasks))), count)


def stacked(parts: list[Sparse], width: int) -> Sparse:
    """The rows of each part in turn."""
    parts = parts or [Sparse.empty(0)]
    offsets = offsets_of(np.concatenate([part.sizes for part in parts]))
    columns, values = np.concatenate([p.columns for p in parts]), np.concatenate([p.values for p in parts])
    return Sparse(offsets, columns, values, width)


@kernel
def _best_products(
    start: int,
    stop: int,
    offsets: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    holder_offsets: np.ndarray,
    holders: np.ndarray,
    holder_values: np.ndarray,
    work: np.ndarray,
    room: np.ndarray,
    factors: np.ndarray,
    sums: np.ndarray,
    touched: np.ndarray,
    out_offsets: np.ndarray,
    out_columns: np.ndarray,
    out_values: np.ndarray,
) -> None:
    for row in range(start, stop):
        if not room[row]:
            out_offsets[row - start + 1] = out_offsets[row - start]
            continue
        crowded = work[row] >= len(sums)  # then scanning every sum is cheaper than noting the touched ones
        found = len(sums) if crowded else 0
        for entry in range(offsets[row], offsets[row + 1]):
            column, value = columns[entry], values[entry]
            for place in range(np.uint64(holder_offsets[column]), np.uint64(holder_offsets[column + 1])):
                holder = np.uint32(holders[place])
                if not crowded:
                    touched[found] = holder
                    found += sums[holder] == 0
                sums[holder] += value * holder_values[place]
        sums[row] = 0
        base, size = out_offsets[row - start], 0
        for place_found in range(found):
            other = np.int32(place_found if crowded else touched[place_found])
            product = sums[other] * factors[other]
            sums[other] = 0
            if product == 0:
                continue
            # The kept products are a heap with the worst on top.
            if size < room[row]:
                hole = size
                size += 1
                while hole:
                    parent = base + (hole - 1) // 2
                    if _beats(product, other, out_values[parent], out_columns[parent]):
                        break
                    out_values[base + hole], out_columns[base + hole] = (
                        out_values[parent],
                        out_columns[parent],
                    )
                    hole = parent - base
            elif size and _beats(product, other, out_values[base], out_columns[base]):
                hole = 0
                while 2 * hole + 1 < size:
                    child = base + 2 * hole + 1
                    if child + 1 < base + size:
                        child += _beats(
                            out_values[child],
                            out_columns[child],
                            out_values[child + 1],
                            out_columns[child + 1],
                        )
                    if not _beats(product, other, out_values[child], out_columns[child]):
                        break
                    out_values[base + hole], out_columns[base + hole] = out_values[child], out_columns[child]
                    hole = child - base
            else:
                continue
            out_values[base + hole], out_columns[base + hole] = product, other
        out_offsets[row - start + 1] = base + size


@kernel
def _beats(value: float, column: int, rival_value: float, rival_column: int) -> bool:
    return (value > rival_value) | ((value == rival_value) & (column < rival_column))

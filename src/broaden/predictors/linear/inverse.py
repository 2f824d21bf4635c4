"""The inverse of a positive definite matrix, in place and the same on any number of threads."""

import numpy as np

from broaden._numeric.blas import serial_blas
from broaden._numeric.compute import parallel, spans
from broaden._numeric.products import mirror
from broaden._numeric.progress import track

_BLOCK = 192


def invert_negated(matrix: np.ndarray) -> None:
    """Replace a symmetric positive definite A by −A⁻¹, with the block sweep operator.

    That takes n³ operations, like a Cholesky inverse, but nearly all of them are matrix products over
    fixed tiles, which all the cores share. LAPACK's result changes with the number of its threads.
    """
    blocks = spans(len(matrix), _BLOCK)
    with serial_blas:
        for pivot in track(blocks, "Solving", len(blocks)):
            _sweep(matrix, *pivot, blocks)
    mirror(matrix)


def _sweep(matrix: np.ndarray, start: int, stop: int, blocks: list[tuple[int, int]]) -> None:
    """Sweep one pivot block, on the tiles of the lower triangle."""
    inverse = np.linalg.inv(matrix[start:stop, start:stop].astype(np.float64)).astype(np.float32)
    panel = np.concatenate([matrix[start:stop, :start].T, matrix[start:, start:stop]])

    def update(block: tuple[int, int]) -> None:
        low, high = block
        solved = panel[low:high] @ inverse
        matrix[low:high, :high] -= solved @ panel[:high].T
        if low < start:
            matrix[start:stop, low:high] = solved.T
        else:
            matrix[low:high, start:stop] = solved

    parallel(update, [block for block in reversed(blocks) if block[0] != start])
    matrix[start:stop, start:stop] = -inverse

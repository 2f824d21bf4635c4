"""Random starting factors, and ridge regression of sparse rows on fixed ones by conjugate gradients."""

from dataclasses import dataclass

import numpy as np

from broaden._numeric.compute import aligned_zeros, kernel
from broaden._numeric.sparse import Sparse

_CONVERGED = 1e-10  # of the squared residual against its first value


def random_factors(active: np.ndarray, width: int, size: float, rng: np.random.Generator) -> np.ndarray:
    """Initial factors: uniform within ±`size`, and 0 in the rows that nothing will train."""
    factors = rng.random(dtype=np.float32, out=aligned_zeros(len(active), width))
    factors -= 0.5
    factors *= np.float32(2 * size) * active[:, None]
    return factors


@dataclass(frozen=True, eq=False)
class Equations:
    """The normal equations of one ridge regression a row.

    For each row, (D + ridge·I + Σ value·y·yᵀ) x = Σ target·y over its entries, whose factors are y.
    """

    rows: Sparse
    targets: np.ndarray  # float32, one an entry
    ridges: np.ndarray  # float32, one a row

    def improve(
        self,
        start: int,
        stop: int,
        factors: np.ndarray,
        diagonal: np.ndarray,
        steps: int,
        solutions: np.ndarray,
    ) -> None:
        """Take conjugate gradient steps from the present `solutions`, where D is `diagonal`."""
        scratch = aligned_zeros(4, factors.shape[1])
        system = *self.rows.arrays, self.targets, factors, diagonal, self.ridges
        _solve(start, stop, *system, steps, *scratch, solutions)

    def solve(self, factors: np.ndarray, diagonal: np.ndarray) -> np.ndarray:
        solutions = np.zeros((len(self.rows), factors.shape[1]), np.float32)
        self.improve(0, len(solutions), factors, diagonal, factors.shape[1], solutions)
        return solutions


@kernel
def _solve(
    start: int,
    stop: int,
    offsets: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    targets: np.ndarray,
    factors: np.ndarray,
    diagonal: np.ndarray,
    ridges: np.ndarray,
    steps: int,
    scales: np.ndarray,
    residual: np.ndarray,
    direction: np.ndarray,
    image: np.ndarray,
    solutions: np.ndarray,
) -> None:
    width = factors.shape[1]
    for row in range(start, stop):
        x = solutions[row]
        for f in range(width):
            scales[f], direction[f] = diagonal[f] + ridges[row], x[f]
        size = first_size = np.float32(0)
        for step in range(steps + 1):
            # The first pass finds A·x − b, and each later one A·direction.
            for f in range(width):
                image[f] = scales[f] * direction[f]
            _add_entries(
                offsets[row], offsets[row + 1], columns, values, targets, step == 0, factors, direction, image
            )
            if step == 0:
                for f in range(width):
                    residual[f] = -image[f]
            else:
                curvature = np.float32(0)
                for f in range(width):
                    curvature += direction[f] * image[f]
                length = size / curvature
                for f in range(width):
                    x[f] += length * direction[f]
                    residual[f] -= length * image[f]
            last_size, size = size, np.float32(0)
            for f in range(width):
                size += residual[f] * residual[f] / scales[f]
            first_size = first_size if step else size
            if size <= _CONVERGED * first_size + 1e-30:
                break
            carried = size / last_size if step else np.float32(0)
            for f in range(width):
                direction[f] = residual[f] / scales[f] + carried * direction[f]


@kernel
def _add_entries(
    first: int,
    last: int,
    columns: np.ndarray,
    values: np.ndarray,
    targets: np.ndarray,
    less_targets: bool,
    factors: np.ndarray,
    vector: np.ndarray,
    image: np.ndarray,
) -> None:
    """Add Σ (value·y·vector − target)·y to `image`. Four entries at a time hide each other's latency."""
    share = np.float32(less_targets)
    for a in range(first, last, 4):
        b, c, d = min(a + 1, last - 1), min(a + 2, last - 1), min(a + 3, last - 1)
        ya, yb = factors[np.uint32(columns[a])], factors[np.uint32(columns[b])]
        yc, yd = factors[np.uint32(columns[c])], factors[np.uint32(columns[d])]
        sa = sb = sc = sd = np.float32(0)
        for f in range(len(vector)):
            sa += ya[f] * vector[f]
            sb += yb[f] * vector[f]
            sc += yc[f] * vector[f]
            sd += yd[f] * vector[f]
        sa = values[a] * sa - share * targets[a]
        # A repeat of the last entry adds nothing.
        sb = (values[b] * sb - share * targets[b]) * np.float32(b > a)
        sc = (values[c] * sc - share * targets[c]) * np.float32(c > b)
        sd = (values[d] * sd - share * targets[d]) * np.float32(d > c)
        for f in range(len(vector)):
            image[f] += sa * ya[f] + sb * yb[f] + sc * yc[f] + sd * yd[f]

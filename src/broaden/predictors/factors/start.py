"""The factors that a fit starts from."""

import numpy as np

from broaden._numeric.compute import aligned_zeros

MOST_FACTORS = 1024


def random_factors(active: np.ndarray, width: int, size: float, rng: np.random.Generator) -> np.ndarray:
    """Initial factors: uniform within ±`size`, and 0 in the rows that nothing will train."""
    factors = rng.random(dtype=np.float32, out=aligned_zeros(len(active), width))
    factors -= 0.5
    factors *= np.float32(2 * size) * active[:, None]
    return factors

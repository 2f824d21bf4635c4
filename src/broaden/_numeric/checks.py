"""Checks on what a model file holds, since kernels check no bounds."""

from typing import Any

import numpy as np

from broaden.errors import ModelFileError


def require(condition: Any, part: str) -> None:
    """Refuse the file unless `condition` holds of the named part."""
    if not condition:
        raise ModelFileError(f"its {part} do not fit together")


def require_array(array: Any, dtype: type, shape: tuple[int | None, ...], part: str) -> None:
    """Refuse any other type or shape of array. `None` in `shape` stands for any length."""
    require(isinstance(array, np.ndarray) and array.dtype == dtype and array.ndim == len(shape), part)
    require(all(wanted in (None, found) for wanted, found in zip(shape, array.shape, strict=True)), part)


def require_positions(array: np.ndarray, limit: int, part: str) -> None:
    """Refuse positions that do not lie from 0 to just below `limit`."""
    require(not array.size or (array.min() >= 0 and array.max() < limit), part)

"""Results as tables, in the kind of frame that the user brought."""

from typing import Any

import numpy as np
import pyarrow as pa

from broaden.data.arrow import from_numpy, from_texts
from broaden.data.frames import convert
from broaden.metrics import Estimate

Row = dict[str, Any]


def with_interval(name: str, resampled: np.ndarray) -> Row:
    """Return a figure and the ends of its interval; one that was not resampled has none."""
    if len(resampled) == 1:
        return {name: resampled.item()}
    estimate = Estimate.of(resampled)
    return {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}


def without_nan(value: Any) -> Any:
    """Replace NaN by `None` at any depth, since JSON has no NaN."""
    if isinstance(value, dict):
        return {name: without_nan(part) for name, part in value.items()}
    if isinstance(value, list):
        return [without_nan(part) for part in value]
    return None if isinstance(value, float) and np.isnan(value) else value


def _column(values: Any) -> pa.Array:
    """Return an Arrow column, with nulls for what could not be measured."""
    if isinstance(next((value for value in values if value is not None), None), str):
        return from_texts(values)
    numbers = np.asarray(values, np.int64 if all(isinstance(value, int) for value in values) else np.float64)
    return from_numpy(numbers, ~np.isnan(numbers))


def table_of_rows(rows: list[Row], kind: str) -> Any:
    return convert(pa.table({name: _column([row[name] for row in rows]) for name in rows[0]}), kind)


def table_of_users(users: pa.Array, values: dict[str, np.ndarray], kind: str) -> Any:
    return convert(pa.table({"user": users} | {name: _column(one) for name, one in values.items()}), kind)

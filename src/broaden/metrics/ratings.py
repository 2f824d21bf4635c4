"""How well predicted ratings match true ones."""

from collections.abc import Sequence

import numpy as np

from broaden.metrics.slots import ratio


def rating_errors(
    predicted: np.ndarray, actual: np.ndarray, scale: Sequence[float] | None = None
) -> dict[str, float]:
    """MAE and RMSE; given the scale's (lowest, highest), also each over the scale's range."""
    errors = np.asarray(predicted, np.float64) - actual
    found = {"mae": float(np.abs(errors).mean()), "rmse": float(np.sqrt(np.square(errors).mean()))}
    if scale and scale[1] > scale[0]:
        found |= {f"n{name}": error / (scale[1] - scale[0]) for name, error in found.items()}
    return found


def rating_decisions(predicted: np.ndarray, actual: np.ndarray, high: float) -> dict[str, float]:
    """Take a prediction of `high` or more as a claim that the rating is, and judge those claims."""
    claimed, true = predicted >= high, actual >= high
    right = (claimed & true).sum()
    false_rates, true_rates = roc_curve(predicted, true)
    return {
        "precision": float(ratio(right, claimed.sum())),
        "recall": float(ratio(right, true.sum())),
        "f1": float(ratio(2 * right, claimed.sum() + true.sum())),
        "auc": float(np.trapezoid(true_rates, false_rates)),
    }


def roc_curve(scores: np.ndarray, positive: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The false and true positive rates from (0, 0), as the threshold falls past each distinct score."""
    order = np.argsort(-scores)
    ends = np.append(np.flatnonzero(np.diff(scores[order])), len(order) - 1)
    true = np.append(0, np.cumsum(positive[order])[ends])
    false = np.append(0, ends + 1) - true
    return ratio(false, false[-1]), ratio(true, true[-1])

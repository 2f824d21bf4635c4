"""The jobs of the speed section as each library does them. A module imports only in its own environment.

A job gets the folder that holds the split, and returns `seconds` with the `predictions` of the held-out
ratings or the `lists` as rows of (user, item), best first.
"""

from pathlib import Path

import numpy as np

N = 20
K = 40
KNN_USERS = 500
SVD = {"factors": 100, "epochs": 20}
ALS = {"factors": 64, "rounds": 15, "regularisation": 60.0, "confidence": 1.0}
EASE_REGULARISATION = 500.0


def ratings(folder: str | Path, part: str = "train") -> dict[str, np.ndarray]:
    """Columns of a part of the split. Users and items are numbered from 0."""
    user, item, rating = np.load(Path(folder, f"{part}.npy"))
    return {"user": user, "item": item, "rating": rating.astype(np.float32)}


def held_out_pairs(folder: str | Path, users: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Of the first `users` only, if given. The split is in order of user."""
    held_out = ratings(folder, "held_out")
    stop = np.searchsorted(held_out["user"], users) if users else None
    return held_out["user"][:stop], held_out["item"][:stop]


def pairs_of(items: np.ndarray) -> np.ndarray:
    """A users × N matrix as rows of (user, item)."""
    return np.column_stack([np.repeat(np.arange(len(items)), items.shape[1]), items.ravel()])

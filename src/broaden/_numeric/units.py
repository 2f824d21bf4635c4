"""Checks and normalises bare scores and vectors, in NumPy alone."""

import math

import numpy as np

from broaden.errors import InputError


def require_finite(scores: np.ndarray, vectors: np.ndarray) -> None:
    """Refuse what is not finite."""
    if math.isfinite(float(np.vdot(scores, scores)) + float(np.vdot(vectors, vectors))):
        return  # sums are far quicker than a look at each number
    for name, finite in ("scores", np.isfinite(scores)), ("vectors", np.isfinite(vectors).all(axis=1)):
        if not finite.all():
            raise InputError(f"row {finite.argmin()} of {name} is not finite")


def units(vectors: np.ndarray) -> np.ndarray:
    """Return finite vectors, however long or short, as float32 of length 1. A zero vector stays one."""
    largest = np.abs(vectors).max(axis=-1, keepdims=True, initial=0)
    shrunk = (vectors / np.where(largest > 0, largest, 1)).astype(np.float32)
    return shrunk / np.maximum(np.linalg.norm(shrunk, axis=-1, keepdims=True), 1)


def dot_products(vectors: np.ndarray) -> np.ndarray:
    """Return every pair's product as float32. Vectors too long or short for that are normalised first."""
    with np.errstate(all="ignore"):
        own = vectors.astype(np.float32, copy=False)
        products = own.dot(own.T)
    squares = products.diagonal()
    if squares[squares.argmin()] > 1e-15 and squares[squares.argmax()] < 1e15:
        return products
    own = units(vectors)
    return own.dot(own.T)

"""Small tables in, plain lists out."""

import numpy as np
import pyarrow as pa


def by_user(table, column="item"):
    lists = {}
    for user, value in zip(table["user"].to_pylist(), table[column].to_pylist(), strict=True):
        lists.setdefault(user, []).append(value)
    return lists


def items_of(table):
    return table["item"].to_pylist()


def candidates(scores, user="u"):
    """One user's candidates, numbered from 0."""
    return pa.table({"user": [user] * len(scores), "item": np.arange(len(scores)), "score": np.array(scores)})


def cosines(vectors):
    units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    return units @ units.T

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


def search_results(queries=4, count=30, width=16):
    """Candidates with vectors, whose ids differ in meaning by query; their scores; and the vectors."""
    rng = np.random.default_rng(0)
    scores, vectors = (
        rng.random((queries, count)),
        rng.normal(size=(queries, count, width)).astype(np.float32),
    )
    columns = {
        "query": np.repeat([f"what, {row}?" for row in range(queries)], count),
        "doc_id": np.tile(np.arange(count), queries),
        "score": scores.ravel(),
        "embedding": list(vectors.reshape(-1, width)),
    }
    return pa.table(columns).take(rng.permutation(scores.size)), scores, vectors


def cosines(vectors):
    units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    return units @ units.T


def steep(falling):
    """Each candidate trails each better one by at least the log of their ranks' ratio."""
    return np.array(
        [min(falling[j] - np.log((k + 1) / (j + 1)) for j in range(k + 1)) for k in range(len(falling))]
    )

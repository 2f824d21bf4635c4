"""Re-ranking speed beside pyversity: MovieLens 1M's users, 64-dimensional vectors, lists of 20."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import broaden
from benchmarks import real_data
from benchmarks.contenders import with_pyversity
from benchmarks.harness import SPEED_HEADER, contend, print_table, speed_row, timed

PEER_USERS = 1000


def prepare(data: Path, path: Path) -> None:
    model = broaden.fit(real_data.read("ml-1m", data), "als", factors=64)
    lists = model._fitted.lists(model.data.histories, n=1000)
    items, scores = lists.items, lists.scores
    np.savez(path, items=items, scores=scores, vectors=model.predictor.item_factors[:, :64])


def batch(source: str, pool: int) -> dict:
    """Seconds a list through `broaden.rerank`, from a pandas table to a pandas table."""
    with np.load(source) as arrays:
        items, scores, vectors = arrays["items"][:, :pool], arrays["scores"][:, :pool], arrays["vectors"]
    users = np.repeat(np.arange(len(items)), pool)
    table = pd.DataFrame({"user": users, "item": items.ravel().astype(np.int64), "score": scores.ravel()})
    seconds, _ = timed(lambda: broaden.rerank(table, vectors=vectors, method="mmr", variety=0.5), 9)
    return {"seconds": seconds / len(items)}


def rows(source: Path):
    for pool in 100, 1000:
        ours = contend(batch, source=source, pool=pool)
        peer = contend(with_pyversity.batch, "classic", source=source, pool=pool, users=PEER_USERS)
        yield speed_row(f"MMR in batch, {pool:,} candidates, a list", ours, {"pyversity": peer})


def run(data: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        prepare(data, Path(folder, "candidates.npz"))
        print_table(SPEED_HEADER, rows(Path(folder, "candidates.npz")))

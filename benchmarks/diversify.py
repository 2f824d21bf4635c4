"""The speed of one list through `diversify`, beside pyversity in the same process, taking turns."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyversity

import broaden
from benchmarks.harness import duration, print_table

# Candidates, dimensions and places.
SHAPES = [(20, 384, 5), (100, 768, 10), (1000, 768, 10), (10_000, 256, 100)]
PAIRS = {"mmr": "mmr", "dpp": "dpp", "max-sum": "msd", None: "dpp"}  # ours and theirs; the defaults last


def pools(count: int, width: int):
    """Yield scores and vectors: unrelated ones, then ten clusters and a query in one, in each precision."""
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(count, width))
    clustered = 0.6 * noise + rng.normal(size=(10, width))[rng.integers(0, 10, count)]
    scores = clustered @ (clustered[0] + rng.normal(size=width)) / np.linalg.norm(clustered, axis=1)
    scores /= scores.max()
    yield rng.random(count, np.float32), noise.astype(np.float32)
    yield scores.astype(np.float32), clustered.astype(np.float32)
    yield scores, clustered


def in_turns(*works: Callable[[], object], rounds: int = 9, seconds: float = 0.003) -> np.ndarray:
    """Each work's best time. Rounds are short, so that some escape whatever else the machine is doing."""
    best = np.full(len(works), np.inf)
    for _ in range(rounds + 1):
        for side, work in enumerate(works):
            calls, start = int(seconds / best[side]) + 1, time.perf_counter()
            for _ in range(calls):
                work()
            best[side] = min(best[side], (time.perf_counter() - start) / calls)
    return best


def lists():
    for count, width, n in SHAPES:
        row, given = [f"{n} of {count:,} × {width:,}"], list(pools(count, width))
        for method, strategy in PAIRS.items():
            times = []
            for scores, vectors in given:
                ours = partial(broaden.diversify, scores, vectors, n, method, 0.5)
                times.append(in_turns(ours, partial(pyversity.diversify, vectors, scores, n, strategy, 0.5)))
            ratios = [theirs / own for own, theirs in times]
            row.append(f"{duration(times[0][0])}: {min(ratios):.1f} to {max(ratios):.1f}×")
        yield row


def run(data: Path) -> None:
    print_table(["List", "`mmr`", "`dpp`", "`max-sum`", "The default"], lists())

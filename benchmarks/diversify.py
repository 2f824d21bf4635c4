"""The speed of one list through `diversify`, beside pyversity in the same process, taking turns."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyversity

import broaden
from benchmarks.harness import duration, print_table, verdict

JOBS = ("lists", "first-call")
# Candidates, dimensions and places.
SHAPES = [
    (100, 64, 10),
    (20, 384, 5),
    (50, 1536, 10),
    (100, 768, 10),
    (100, 768, 20),
    (1000, 768, 10),
    (10_000, 256, 100),
]
PAIRS = {
    "mmr": "mmr",
    "dpp": "dpp",
    "max-sum": "msd",
    None: "dpp",
}  # ours and theirs; the last are the defaults
ARRAYS = "import numpy as np; v = np.random.default_rng(0).random((100, 768), np.float32); s = v @ v[0]"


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
            goal = 1.5 if method and count <= 1000 else 1
            figures = f"{duration(times[0][0])}: " + ", ".join(f"{ratio:.1f}×" for ratio in ratios)
            row.append(verdict(figures, min(ratios) >= goal))
        yield row


def process(code: str, is_cached: bool = True) -> None:
    with tempfile.TemporaryDirectory() as empty:
        variables = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
        variables |= {} if is_cached else {"NUMBA_CACHE_DIR": empty}
        subprocess.run([sys.executable, "-c", f"{ARRAYS}; {code}"], env=variables, check=True)


def first_calls():
    theirs = partial(process, "import pyversity; pyversity.diversify(v, s, 10)")
    for method in None, "mmr":
        for is_cached, target in (True, 3), (False, 10):
            ours = partial(
                process, f"import broaden; broaden.diversify(s, v, 10, {method!r}, 0.5)", is_cached
            )
            own, peer = in_turns(ours, theirs, rounds=1 if method and not is_cached else 6)
            job = f"{f'`{method}`' if method else 'The default'}, kernels {'' if is_cached else 'not '}cached"
            met = verdict(f"{target}×", own <= target * peer)
            yield [job, duration(own), duration(peer), f"{own / peer:.1f}×", met]


def run(data: Path, *jobs: str) -> None:
    if "lists" in (jobs or JOBS):
        print_table(["List", "`mmr`", "`dpp`", "`max-sum`", "The default"], lists())
    if "first-call" in (jobs or JOBS):
        print_table(
            ["A new process's first list", "broaden", "pyversity", "As long", "At most"], first_calls()
        )

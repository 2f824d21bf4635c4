"""Fitting, listing and measuring against the peers, on 90% of MovieLens 1M with lists of 20.

Each figure is the best of several runs in one process. Peak memory is that whole process's. Rating
predictors are judged by RMSE on the other 10%, and lists by nDCG on its ratings of 4 and 5. The ranking
models all learn from every training row as a plain liking.
"""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.contenders import (
    N,
    ratings,
    with_broaden,
    with_cornac,
    with_implicit,
    with_lenskit,
    with_rectools,
    with_surprise,
)
from benchmarks.harness import (
    ONE_BLAS_THREAD,
    SPEED_HEADER,
    Figures,
    contend,
    print_table,
    speed_row,
    time_command,
)
from benchmarks.peers import python_of

BROADEN = [sys.executable, "-m", "broaden"]
# module: the library's name, its environment and the variables under which it is fastest
LIBRARIES = {
    with_broaden.__name__: ("broaden", None, {}),
    with_cornac.__name__: ("Cornac", "classic", {}),
    with_implicit.__name__: ("implicit", "classic", ONE_BLAS_THREAD),
    with_lenskit.__name__: ("LensKit", "lenskit", {}),
    with_rectools.__name__: ("RecTools", "rectools", {}),
    with_surprise.__name__: ("Surprise", "classic", {}),
}


class Bench:
    """A split on disk, and the one judge of every contender's answers."""

    def __init__(self, source: Path, folder: Path) -> None:
        self.folder = folder
        rows = np.array(source.read_text().replace("::", " ").split(), np.int32).reshape(-1, 4)[:, :3]
        for column in 0, 1:
            rows[:, column] = np.unique(rows[:, column], return_inverse=True)[1]
        rows = rows[np.argsort(rows[:, 0], kind="stable")]
        train = np.random.default_rng(0).random(len(rows)) < 0.9
        train[np.unique(rows[:, 1], return_index=True)[1]] = True  # some peers cannot take an unknown item
        np.save(folder / "train.npy", np.ascontiguousarray(rows[train].T))
        np.save(folder / "held_out.npy", np.ascontiguousarray(rows[~train].T))
        np.savetxt(folder / "train.dat", rows[train], "%d", "::")
        np.savetxt(folder / "train.csv", rows[train, :2], "%d", ",", header="user,item", comments="")
        self.shape = tuple(rows[:, :2].max(axis=0) + 1)
        self.held_out = ratings(folder, "held_out")

    def run(self, job: Callable[..., Figures], **arguments) -> Figures:
        _, environment, variables = LIBRARIES[job.__module__]
        figures = contend(job, environment, variables, folder=self.folder, **arguments)
        return figures | {"accuracy": self._accuracy(figures)}

    def peers(self, *jobs: Callable[..., Figures], **arguments) -> dict[str, Figures]:
        return {LIBRARIES[job.__module__][0]: self.run(job, **arguments) for job in jobs}

    def process(self, command: list, output: Path, variables: dict[str, str]) -> Figures:
        """A command that writes lists as CSV."""
        figures = contend(time_command, None, variables, command=[*command, output])
        pairs = np.loadtxt(output, np.int64, delimiter=",", skiprows=1, usecols=(0, 1))
        return figures | {"accuracy": f"nDCG {self._ndcg(pairs):.3f}, ild {self._ild(pairs):.3f}"}

    def _accuracy(self, figures: Figures) -> str:
        if "predictions" in figures:
            errors = figures["predictions"] - self.held_out["rating"][: len(figures["predictions"])]
            return f"RMSE {np.sqrt(np.mean(errors**2)):.3f}"
        if "lists" in figures:
            return f"nDCG {self._ndcg(np.array(figures['lists'])):.3f}"
        return ", ".join(f"{name} {value:.3f}" for name, value in sorted(figures.get("metrics", {}).items()))

    def _lists(self, pairs: np.ndarray) -> np.ndarray:
        return pairs[np.argsort(pairs[:, 0], kind="stable"), 1].reshape(self.shape[0], N)

    def _ndcg(self, pairs: np.ndarray) -> float:
        relevant, lists = np.zeros(self.shape, bool), self._lists(pairs)
        relevant[self.held_out["user"], self.held_out["item"]] = self.held_out["rating"] >= 4
        gains, counts = 1 / np.log2(np.arange(N) + 2), relevant.sum(axis=1)
        found = (np.take_along_axis(relevant, lists, 1) & (lists >= 0)) @ gains
        return np.mean(found[counts > 0] / gains.cumsum()[counts[counts > 0].clip(max=N) - 1])

    def _ild(self, pairs: np.ndarray) -> float:
        user, item, rating = ratings(self.folder).values()
        vectors = np.zeros(self.shape[::-1], np.float32)
        vectors[item, user] = rating
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        sums = [np.square(vectors[items].sum(axis=0)).sum() for items in self._lists(pairs)]
        return 1 - (np.mean(sums) - N) / (N * (N - 1))


def svd_fit(bench: Bench) -> list[str]:
    ours = bench.run(with_broaden.fit, setup="svd")
    return speed_row(
        "SVD fit, 100 factors, 20 epochs", ours, bench.peers(with_cornac.svd_fit, with_surprise.svd_fit)
    )


def similarity_fit(bench: Bench) -> list[str]:
    ours = bench.run(with_broaden.fit, setup="item-links")
    return speed_row("item similarity fit, 40 nearest", ours, bench.peers(with_implicit.similarity_fit))


def item_knn_lists(bench: Bench) -> list[str]:
    ours = bench.run(with_broaden.knn_lists, kind="item-knn")
    return speed_row(
        "item kNN lists, k = 40, 500 users", ours, bench.peers(with_lenskit.knn_lists, kind="item-knn")
    )


def user_knn_lists(bench: Bench) -> list[str]:
    ours = bench.run(with_broaden.knn_lists, kind="user-knn")
    return speed_row(
        "user kNN lists, k = 40, 500 users", ours, bench.peers(with_lenskit.knn_lists, kind="user-knn")
    )


def ease_fit(bench: Bench) -> list[str]:
    ours = bench.run(with_broaden.fit, setup="ease")
    return speed_row("EASE fit", ours, bench.peers(with_cornac.ease_fit, with_rectools.ease_fit))


def ease_lists(bench: Bench) -> list[str]:
    ours = bench.run(with_broaden.lists, setup="ease")
    return speed_row("EASE lists, all users", ours, bench.peers(with_rectools.ease_lists))


def als_fit(bench: Bench) -> list[str]:
    ours = bench.run(with_broaden.fit, setup="als")
    return speed_row(
        "ALS fit, 64 factors, 15 rounds", ours, bench.peers(with_implicit.als_fit, with_lenskit.als_fit)
    )


def als_lists(bench: Bench) -> list[str]:
    ours = bench.run(with_broaden.lists, setup="als")
    return speed_row("factor-model lists, all users", ours, bench.peers(with_implicit.als_lists))


def metrics(bench: Bench) -> list[str]:
    ours = bench.run(with_broaden.metrics)
    return speed_row("nDCG, ild and novelty, from the tables", ours, bench.peers(with_rectools.metrics))


def whole_process(bench: Bench) -> list[str]:
    script = [
        python_of("classic"),
        Path(with_implicit.__file__).with_name("script.py"),
        bench.folder / "train.csv",
    ]
    command = [*BROADEN, "recommend", bench.folder / "train.csv", "-n", str(N), "--variety", "0.3", "-o"]
    ours = bench.process(command, bench.folder / "ours.csv", {})
    peer = bench.process(script, bench.folder / "script.csv", ONE_BLAS_THREAD)
    return speed_row(
        "file to diversified lists, whole process", ours, {"pandas, implicit and pyversity": peer}
    )


JOBS = {
    job.__name__.replace("_", "-"): job
    for job in (
        *(svd_fit, similarity_fit, item_knn_lists, user_knn_lists),
        *(ease_fit, ease_lists, als_fit, als_lists, metrics, whole_process),
    )
}


def run(data: Path, *jobs: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(data / "ml-1m" / "ratings.dat", Path(folder))
        print_table(SPEED_HEADER, (JOBS[job](bench) for job in jobs or JOBS))

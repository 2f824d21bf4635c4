"""Reach among providers, audiences, and what the rules cost in time."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa

import broaden
from benchmarks import judges, real_data
from benchmarks.contenders import with_fairdiverse
from benchmarks.harness import ONE_BLAS_THREAD, contend, duration, print_table, timed
from benchmarks.judged import CANDIDATES, Blind, N
from broaden import metrics
from broaden.evaluation.splits import random_split

JOBS = ("providers", "audience", "speed")
DIAL = np.linspace(0, 1, 21)[1:]
LOSS = 0.02
PEER_USERS = 1000  # P-MMF solves a quadratic programme for each
PEERS = {
    "CPFair": [[{"lambda": weight} for weight in 2.0 ** np.arange(-1, 9, 0.5)]],
    "PMMF": [
        [
            {"lambda": weight, "learning_rate": rate, "gamma": 0.4, "room": room}
            for weight in (0.03, 0.1, 0.3, 1)
        ]
        for rate, room in ((0.01, 8), (0.1, 8))
    ],
}


class Providers:
    """Evenness over an item's one label, on plain EASE's candidates."""

    def __init__(self, trial: Blind, labels: dict) -> None:
        self.trial, train = trial, trial.train
        table = pa.table({"item": list(labels), "provider": [own[0] for own in labels.values()]})
        table = table.filter(train.items.encode(table["item"]) >= 0)
        users = train.users.take(np.repeat(trial.users, CANDIDATES))
        self.candidates = pa.table(
            {"user": users, "item": train.items.take(trial.items.ravel()), "score": trial.scores.ravel()}
        )
        self.reranker = broaden.fit_reranker(self.candidates, train, table, n=N)
        self.members = self.reranker.data.catalogue.groups("provider")[1].dense()

    def measure(self, lists: np.ndarray) -> tuple[float, float]:
        counts = metrics.exposure_counts(lists, len(self.members)) @ self.members
        return metrics.Hits.of(lists, self.trial.relevant).ndcg().mean(), metrics.evenness(counts)

    def at_loss(self, turns) -> float:
        curve = [self.measure(self.trial.plain)]
        for lists in turns:
            curve.append(self.measure(lists))
            if curve[-1][0] < (1 - 2 * LOSS) * curve[0][0]:
                break
        return float(metrics.at_loss(*np.transpose(curve), LOSS))

    def ours(self, **settings) -> float:
        tables = (self.reranker.rerank(self.candidates, reach=value, **settings) for value in DIAL)
        return self.at_loss(self.reranker.data.items.encode(table["item"]).reshape(-1, N) for table in tables)

    def peer(self, name: str) -> float:
        with TemporaryDirectory() as folder:
            source, output = Path(folder, "candidates.npz"), Path(folder, "lists.npy")
            groups = np.where(self.members.any(axis=1), self.members.argmax(axis=1), -1)
            np.savez(source, items=self.trial.items, scores=self.trial.scores, groups=groups)

            def lists(config: dict) -> np.ndarray:
                arguments = {"source": source, "output": output, "n": N, "name": name, "config": config}
                contend(with_fairdiverse.rerank, "fair", ONE_BLAS_THREAD, **arguments)
                return np.load(output)

            return max(self.at_loss(map(lists, curve)) for curve in PEERS[name])


def providers(data: Path):
    films = Providers(Blind("ml-1m", data), judges.directors(data))
    games = Providers(Blind("steam", data, users=PEER_USERS), judges.steam("steam", data).labels)
    for name, one, peers in ("MovieLens 1M, directors", films, []), ("Steam, publishers", games, PEERS):
        figures = (
            one.measure(one.trial.plain)[1],
            one.ours(),
            one.ours(reach_by="provider"),
            *map(one.peer, peers),
        )
        yield [name, *(f"{figure:.3f}" for figure in figures), *[""] * (5 - len(figures))]


def audience(name: str, data: Path) -> list[str]:
    """The held-out takers among each item's 50 named users, over those among the 50 most active."""
    split = random_split(real_data.read(name, data))
    train, takers = split.train, split.relevant.transposed()
    items = np.flatnonzero((takers.sizes > 0) & (train.total("likers") > 0)).astype(np.int32)
    named = broaden.fit(train).audience(train.items.plain(items), n=50, per_user=None)
    later, seen = (
        takers.dense() > 0,
        train.histories.preferences().with_values(np.ones(len(train.histories.items))),
    )
    ours = later[train.items.encode(named["item"]), train.users.encode(named["user"])].sum()
    activity = np.where(seen.transposed().take(items).dense() > 0, -1, train.histories.liked().sizes)
    active = np.take_along_axis(later[items], np.argsort(-activity, axis=1)[:, :50], axis=1).sum()
    return [name, f"{len(items):,}", f"{ours:,}", f"{active:,}", f"{ours / active:.2f}×"]


def speed(data: Path):
    model = broaden.fit(real_data.read("ml-1m", data)).warm()
    rules = {
        "boost": {"genres=Western": 0.5},
        "floors": {"genres=Documentary": 2},
        "shares": {"genres=Horror": 0.2},
    }
    for label, dials in ("no dial", {}), ("both dials", {"variety": 0.4, "reach": 0.3}):
        for size, users, calls in ("everyone", None, 1), ("one user", 7, 300):

            def seconds(**settings) -> float:
                call = partial(model.recommend, users, **dials, **settings)  # noqa: B023
                return timed(lambda: [call() for _ in range(calls)])[0] / calls  # noqa: B023

            without, ruled = seconds(), seconds(**rules)
            yield [f"{size}, {label}", duration(without), duration(ruled), f"{ruled / without:.2f}×"]


def run(data: Path, *jobs: str) -> None:
    jobs = jobs or JOBS
    if "providers" in jobs:
        print_table(
            ["Evenness over providers", "Plain", "`reach`", "`reach_by`", "CPFair", "P-MMF"], providers(data)
        )
    if "audience" in jobs:
        rows = (audience(name, data) for name in ("ml-1m", "online-retail"))
        print_table(["Data", "Items", "Takers named", "Among the most active", "Ratio"], rows)
    if "speed" in jobs:
        print_table(["Lists", "No rule", "A boost, a floor and a share", "Ratio"], speed(data))

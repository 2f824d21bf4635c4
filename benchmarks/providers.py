"""Reach among providers, beside FairDiverse's CPFair and P-MMF, by the protocol of `judged`."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa

import broaden
from benchmarks import judges
from benchmarks.contenders import with_fairdiverse
from benchmarks.harness import ONE_BLAS_THREAD, contend, print_table
from benchmarks.judged import CANDIDATES, Blind, N
from broaden import metrics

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

    def measure(self, lists: np.ndarray) -> list[float]:
        """nDCG, and then evenness with showings weighted by place and with all alike."""
        counts = (
            count(lists, len(self.members)) for count in (metrics.seen_exposure, metrics.exposure_counts)
        )
        ndcg = metrics.Hits.of(lists, self.trial.relevant).ndcg().mean()
        return [ndcg, *(metrics.evenness(each @ self.members) for each in counts)]

    def at_loss(self, turns) -> list[float]:
        curve = [self.measure(self.trial.plain)]
        for lists in turns:
            curve.append(self.measure(lists))
            if curve[-1][0] < (1 - 2 * LOSS) * curve[0][0]:
                break
        accuracy, *figures = np.transpose(curve)
        return [float(metrics.at_loss(accuracy, each, LOSS)) for each in figures]

    def ours(self, **settings) -> list[float]:
        tables = (self.reranker.rerank(self.candidates, reach=value, **settings) for value in DIAL)
        return self.at_loss(self.reranker.data.items.encode(table["item"]).reshape(-1, N) for table in tables)

    def peer(self, name: str) -> np.ndarray:
        with TemporaryDirectory() as folder:
            source, output = Path(folder, "candidates.npz"), Path(folder, "lists.npy")
            groups = np.where(self.members.any(axis=1), self.members.argmax(axis=1), -1)
            np.savez(source, items=self.trial.items, scores=self.trial.scores, groups=groups)

            def lists(config: dict) -> np.ndarray:
                arguments = {"source": source, "output": output, "n": N, "name": name, "config": config}
                contend(with_fairdiverse.rerank, "fair", ONE_BLAS_THREAD, **arguments)
                return np.load(output)

            return np.max([self.at_loss(map(lists, curve)) for curve in PEERS[name]], axis=0)


def run(data: Path) -> None:
    games = Providers(Blind("steam", data, users=PEER_USERS), judges.steam("steam", data).labels)
    figures = games.measure(games.trial.plain)[1:], games.ours(reach_by="provider"), *map(games.peer, PEERS)
    row = ["Steam's publishers", *("{:.3f} / {:.3f}".format(*pair) for pair in figures)]
    print_table(["Evenness: seen / whole list", "Plain", "`reach_by`", "CPFair", "P-MMF"], [row])

"""Evenness gained for accuracy lost, beside FairDiverse's CPFair and a plain popularity discount.

The protocol is that of `judged`. Every contender gets the same scores and as many settings.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.contenders import with_fairdiverse
from benchmarks.harness import ONE_BLAS_THREAD, contend, print_table
from benchmarks.judged import Blind, N
from broaden import metrics

JOBS = dict.fromkeys(("ml-1m", "online-retail", "beauty", "steam"))
DIAL = np.linspace(0, 1, 17)[1:]


class Reach(Blind):
    def evenness(self, lists: np.ndarray) -> np.ndarray:
        """Seen evenness, and how many different items were listed to someone who took them."""
        seen = metrics.evenness(metrics.seen_exposure(lists, len(self.train.items)))
        return np.array([seen, len(np.unique(lists[self.is_hit(lists)]))])

    def gain(self, lists_at) -> np.ndarray:
        return self.at_loss(map(lists_at, DIAL), self.evenness)

    def discounted(self, dial: float) -> np.ndarray:
        """The lists by scores divided by a power of popularity."""
        likers = self.train.total("likers").clip(1)[self.items]
        return np.take_along_axis(
            self.items, np.argsort(-self.scores / likers**dial, kind="stable")[:, :N], 1
        )

    def cpfair(self, dial: float) -> np.ndarray:
        """Each item is a group of its own."""
        with TemporaryDirectory() as folder:
            source, output = Path(folder, "candidates.npz"), Path(folder, "lists.npy")
            np.savez(source, items=self.items, scores=self.scores, groups=np.arange(len(self.train.items)))
            config = {"lambda": 10 ** (4 * dial)}
            arguments = {"source": source, "output": output, "n": N, "name": "CPFair", "config": config}
            contend(with_fairdiverse.rerank, "fair", ONE_BLAS_THREAD, **arguments)
            return np.load(output)


def row(name: str, data: Path) -> list[str]:
    trial = Reach(name, data)
    gains = (
        trial.gain(lambda dial: trial.reranked(reach=dial)),
        trial.gain(lambda dial: trial.reranked(reach=dial, reach_method="popularity")),
        trial.gain(trial.cpfair),
        trial.gain(trial.discounted),
    )
    return [name, *("{:+.0%} / {:+.0%}".format(*gain) for gain in gains)]


def run(data: Path, *names: str) -> None:
    header = ["Data", "`reach`", "The paper's threshold", "CPFair", "Popularity discount"]
    print_table(header, (row(name, data) for name in names or JOBS))

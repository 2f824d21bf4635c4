"""Variety as an outside judge sees it: by labels that the dial never read."""

from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

import broaden
from benchmarks import judges, real_data
from benchmarks.contenders import with_pyversity
from benchmarks.harness import ONE_BLAS_THREAD, ROOT, contend, print_table
from benchmarks.peers import HOME
from broaden import metrics
from broaden._numeric.sparse import row_numbers
from broaden.evaluation.charts import COLOURS, PLAIN, Axis, Series, chart
from broaden.evaluation.splits import Split, random_split, time_split
from broaden.io.candidates import read_candidates
from broaden.io.interactions import read_dataset
from broaden.pipeline.run import run_all

JOBS = ("peer", "defaults", "feeds")
N, CANDIDATES, USERS, LOSS = 10, 500, 3000, 0.03
FEW_USERS = 1000  # with fewer, three splits are averaged
PULLS = 0.06 * with_pyversity.STEPS  # as many as the peer gets, and as far apart
DIAL = 1.1 * PULLS / (1 + PULLS)

# Each data set's judge, what that reads, and plain EASE's regularisation.
BLIND = {
    "ml-1m": (judges.by_genres, "genres", 500),
    "online-retail": (judges.by_words, "words of the description", 200),
    "ml-100k": (judges.by_genres, "genres", 300),
    "ml-latest-small": (judges.by_genres, "genres", 200),
    "beauty": (judges.beauty, "brands and categories", 100),
    "steam": (judges.steam, "publishers", 200),
}
WITH_ITEMS = {"ml-1m": judges.directors, "ml-latest-small": judges.tags}
WITH_TIMES = "online-retail", "ml-100k", "globo"


class Trial:
    """A split, a model of its training side, and a judge of its lists."""

    def __init__(self, split: Split, labels: dict, seed: int = 0, users: int = USERS, **recipe) -> None:
        self.train, self.users = split.train, split.users(users, seed)
        self.relevant, self.histories = split.relevant.take(self.users), split.seen.take(self.users)
        self.model = broaden.fit(self.train, **recipe)._fitted
        self.plain = self.own_lists()
        self.judge = judges.Judge(labels, self.train) if labels else None

    def own_lists(self, **settings) -> np.ndarray:
        return self.model.lists(self.histories, n=N, **settings).items

    def is_hit(self, lists: np.ndarray) -> np.ndarray:
        rows, width = row_numbers(self.relevant.offsets).astype(np.int64), len(self.train.items)
        return np.isin(np.arange(len(lists))[:, None] * width + lists, rows * width + self.relevant.columns)

    def loss(self, lists: np.ndarray) -> float:
        """The worse of the falls in nDCG and in recall, as a share of the plain lists'."""
        own, plain = (metrics.Hits.of(each, self.relevant) for each in (lists, self.plain))
        return 1 - min(own.ndcg().mean() / plain.ndcg().mean(), own.recall().mean() / plain.recall().mean())

    def variety(self, lists: np.ndarray) -> np.ndarray:
        """Seen sameness, sameness in the first four places and in all, and the last three places' hits."""
        return np.array([*self.judge.sameness_by_place(lists), self.is_hit(lists)[:, -3:].sum()])

    def at_loss(self, turns, measure) -> np.ndarray:
        """The change in each figure of `measure` at the loss. `turns` yields lists as a dial rises."""
        before = (0.0, measure(self.plain))
        for lists in turns:
            after = self.loss(lists), measure(lists)
            if after[0] > LOSS:
                part = (LOSS - before[0]) / (after[0] - before[0])
                return (before[1] + part * (after[1] - before[1])) / measure(self.plain) - 1
            before = after
        return before[1] / measure(self.plain) - 1


class Blind(Trial):
    """Both re-rankers get plain EASE's candidates and the history, and no content."""

    def __init__(self, name: str, folder: Path, seed: int = 0, users: int = USERS) -> None:
        read, _, regularisation = BLIND[name]
        self.name, (likings, labels) = name, read(name, folder)
        split = random_split(read_dataset(likings), seed=seed)
        super().__init__(split, labels, seed, users, predictor="ease", regularisation=regularisation)
        lists = self.model.lists(self.histories, n=CANDIDATES)
        self.items, self.scores = lists.items, lists.scores

    @cached_property
    def _reranker(self):
        ids = (
            self.train.users.take(np.repeat(self.users, CANDIDATES)),
            self.train.items.take(self.items.ravel()),
        )
        table = pa.table({"user": ids[0], "item": ids[1], "score": self.scores.ravel()})
        return broaden.fit_reranker(table, self.train, n=N)._fitted, read_candidates(table, self.train.items)

    def reranked(self, **settings) -> np.ndarray:
        fitted, candidates = self._reranker
        source, requests, plan = fitted.rerank(candidates, fitted.settings({"n": N, **settings}))
        return run_all(source, requests, [plan])[0].items

    def ours(self) -> np.ndarray:
        return self.at_loss((self.reranked(variety=value) for value in DIAL), self.variety)

    @cached_property
    def peer_lists(self) -> dict[str, np.ndarray]:
        """The lists by each of pyversity's strategies and fits, along its dial."""
        folder = HOME.parent / "pyversity"
        folder.mkdir(parents=True, exist_ok=True)
        source, output = folder / "judged.npz", folder / "judged-lists.npz"
        history = self.train.histories
        np.savez(source, items=self.items, scores=self.scores, offsets=history.offsets, liked=history.items)
        contend(with_pyversity.by_factors, "classic", ONE_BLAS_THREAD, source=source, output=output, n=N)
        with np.load(output) as stacks:
            return dict(stacks)

    def peer(self) -> dict[str, np.ndarray]:
        return {name: self.at_loss(stack, self.variety) for name, stack in self.peer_lists.items()}


def draw(trial: Blind) -> None:
    """Write the README's chart. Each of pyversity's strategies has the better of its two fits."""

    def curve(label: str, stack, colour: str) -> Series:
        points = np.array([(trial.loss(lists), trial.variety(lists)[0]) for lists in (trial.plain, *stack)])
        return Series(label, points[:, 0], points[:, 1] / points[0, 1] - 1, colour)

    curves, changes = (
        [curve("broaden", (trial.reranked(variety=at) for at in DIAL), COLOURS[0])],
        trial.peer(),
    )
    for strategy, colour in zip(with_pyversity.ODDS, (COLOURS[1], COLOURS[4], PLAIN), strict=True):
        best = min((name for name in changes if name.startswith(strategy)), key=lambda name: changes[name][0])
        curves.append(curve(f"pyversity {strategy}", trial.peer_lists[best], colour))
    across = Axis("accuracy lost", percent=True, limits=(-0.005, 0.08))
    up = Axis("change in seen sameness", percent=True, limits=(-0.3, 0.005))
    svg = chart("Less alike for the same accuracy, on MovieLens 1M", curves, across, up, 560, 220)
    (ROOT / "docs/figures/variety.svg").write_text(svg + "\n")


def falls(changes: np.ndarray) -> str:
    return "{:.1%} / {:.1%} / {:.1%}".format(*-changes[:3])


def against_peer(folder: Path):
    for data, (_, judged_by, _) in BLIND.items():
        trials = [Blind(data, folder)]
        if len(trials[0].users) < FEW_USERS:
            trials += [Blind(data, folder, seed) for seed in (10, 20)]
        ours, peers = np.mean([one.ours() for one in trials], axis=0), [one.peer() for one in trials]
        best = np.mean([list(each.values()) for each in peers], axis=0).min(axis=0)  # for each figure
        if data == "ml-1m":
            draw(trials[0])
        yield [data, judged_by, falls(ours), falls(best), f"{ours[0] / best[0]:.2f}×", f"{1 + ours[3]:.0%}"]


def with_defaults(name: str, trial: Trial):
    rare = metrics.barely_known(trial.train.total("likers"))
    for value in 0, 0.3, 0.6:
        lists = trial.own_lists(variety=value)
        most = np.bincount(lists.ravel()).max() / len(lists)
        loss = f"{trial.loss(lists):.1%}" if value else ""
        seen = trial.variety(lists)[0] / trial.variety(trial.plain)[0] if value and trial.judge else None
        yield [
            name,
            value,
            loss,
            f"{1 - seen:.0%}" if seen else "",
            f"{rare[lists].mean():.1%}",
            f"{most:.0%}",
        ]


def own_models(data: Path):
    for name, labels in WITH_ITEMS.items():
        yield from with_defaults(name, Trial(random_split(real_data.read(name, data)), labels(data)))
    for name in WITH_TIMES:
        yield from with_defaults(f"{name}, by time", Trial(time_split(real_data.read(name, data)), {}))


def feed(trial: Trial, continued_by: str, **settings) -> np.ndarray:
    """Ten pages for each user, each given those before it as `after` or as `exclude`."""
    model, users, pages = broaden.Model(trial.model), trial.train.users.take(trial.users), []
    for _ in range(10):
        shown = {continued_by: pa.concat_tables(pages)} if pages else {}
        pages.append(model.recommend(users, N, **settings, **shown))
    return np.hstack([trial.train.items.encode(page["item"]).reshape(-1, N) for page in pages])


def along_feeds(data: Path):
    """The fall in each item's similarity to the three above it: on page 1, across page ends and deep down."""
    for name in "ml-1m", "online-retail":
        trial = Blind(name, data, users=FEW_USERS)

        def figures(lists: np.ndarray, trial: Trial = trial) -> np.ndarray:
            pairs = np.array([(at - back, at) for at in range(100) for back in (1, 2, 3) if at >= back])
            alike = trial.judge.pairs(lists[:, pairs].reshape(-1, 2)).reshape(len(lists), -1).mean(axis=0)
            upper, lower = pairs.T
            parts = lower < N, upper // N != lower // N, upper >= 50
            return np.array([*(alike[part].mean() for part in parts), trial.is_hit(lists).sum()])

        plain = figures(feed(trial, "after"))
        for value in 0.3, 0.6:
            for way in "exclude", "after":
                changes = figures(feed(trial, way, variety=value)) / plain - 1
                yield [name, value, f"`{way}`", falls(changes), f"{-changes[3]:.1%}"]


def run(data: Path, *jobs: str) -> None:
    jobs = jobs or JOBS
    if "peer" in jobs:
        header = ["Data", "Judged by", "`variety`", "pyversity's best", "Ratio, seen", "Last three's hits"]
        print_table(header, against_peer(data))
    if "feeds" in jobs:
        header = [
            "Data",
            "`variety`",
            "Pages by",
            "Fall: first page / page ends / places 51 to 100",
            "Hits lost",
        ]
        print_table(header, along_feeds(data))
    if "defaults" in jobs:
        header = ["Data", "`variety`", "Loss", "Fall in seen sameness", "Barely known", "The commonest item"]
        print_table(header, own_models(data))

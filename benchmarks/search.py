"""`diversify` on search results, beside pyversity: precise questions, and AMBIENT's ambiguous queries."""

import gzip
import json
import re
from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyversity
from scipy.sparse import csr_array
from scipy.stats import rankdata

import broaden
from benchmarks.contenders import with_embeddings
from benchmarks.harness import contend, print_table
from benchmarks.peers import HOME
from broaden import metrics

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
POOL, N = 100, 10
SIZES = (4, 20), (5, 50), (N, POOL)
QUESTIONS = "hotpotqa", "chunks", "cranfield"
PEER_SETTINGS = list(product(("mmr", "msd", "dpp", "ssd", "cover"), np.arange(1, 11) / 10))

Chooser = Callable[[np.ndarray, np.ndarray, int], np.ndarray]


def ours(variety: float, method: str | None = None) -> Chooser:
    return lambda scores, vectors, n: broaden.diversify(scores, vectors, n, method, variety)


def peer(*setting: str | float) -> Chooser:
    return lambda scores, vectors, n: pyversity.diversify(vectors, scores, n, *setting).indices


def chosen(
    choose: Chooser, scores: np.ndarray, vectors: np.ndarray, n: int = N, pool: int = POOL
) -> np.ndarray:
    """One list from the best-scored vectors, in that order, so that their own order tells nothing."""
    best = np.argsort(-scores, kind="stable")[:pool]
    return best[choose(scores[best], vectors[best], n)]


def embedded(name: str, model: str, **texts: list[str]) -> dict[str, np.ndarray]:
    """Each list of texts as unit vectors, which are kept for the next run."""
    cached = HOME.parent / "embeddings" / f"{name}-{Path(model).name}.npz"
    if not cached.exists():
        cached.parent.mkdir(parents=True, exist_ok=True)
        source = cached.with_name("texts.npz")
        np.savez(source, **texts)
        contend(with_embeddings.embed, "embeddings", model=model, source=source, output=cached)
    with np.load(cached) as found:
        return dict(found)


def fused(*scores: np.ndarray) -> np.ndarray:
    """Reciprocal rank fusion of each ranker's best, as a hybrid search does it."""
    ranks = rankdata(np.negative(scores), "ordinal", axis=-1)
    return ((ranks <= POOL) / (60 + ranks)).sum(axis=0)


def bm25(questions: list[str], passages: list[str]) -> np.ndarray:
    words = [re.findall(r"\w+", text.lower()) for text in questions + passages]
    rows = np.repeat(np.arange(len(words)), [len(own) for own in words])
    columns = np.unique(np.concatenate(words), return_inverse=True)[1]
    counts = csr_array((np.ones(len(rows)), (rows, columns)))
    asked, held = counts[: len(questions)], counts[len(questions) :].tocoo()
    lengths, holders = held.sum(axis=1), (held > 0).sum(axis=0)
    rarity = np.log((len(passages) + 1) / (holders + 0.5))
    held.data *= 2.2 * rarity[held.col] / (held.data + 0.3 + 0.9 * lengths[held.row] / lengths.mean())
    return (asked @ held.T).toarray()


class Searches(NamedTuple):
    """Each query's scores, its candidates' vectors, and its needs, of which any one candidate meets each."""

    scores: np.ndarray
    vectors: Sequence[np.ndarray]
    needs: list[list[list[int]]]

    def recall(self, choose: Chooser, n: int, pool: int) -> float:
        shares = []
        for scores, vectors, needs in zip(*self, strict=True):
            listed = set(chosen(choose, scores, vectors, n, pool).tolist())
            shares.append(np.mean([not listed.isdisjoint(need) for need in needs]))
        return np.mean(shares)

    def over_plain(self, choose: Chooser) -> np.ndarray:
        return np.array([self.recall(choose, *size) / self.recall(ours(0), *size) for size in SIZES])


def questions(folder: Path, name: str, model: str = MODEL) -> dict[str, Searches]:
    """A set of questions, with each kind of score."""
    data = json.loads(gzip.decompress((folder / "questions" / f"{name}.json.gz").read_bytes()))
    found = embedded(name, model, queries=data["questions"], passages=data["passages"])
    cosines = found["queries"] @ found["passages"].T
    kinds = {
        "cosines": cosines,
        "fused with BM25": fused(cosines, bm25(data["questions"], data["passages"])),
        "ranks": -rankdata(-cosines, "ordinal", axis=1),
    }
    vectors = [found["passages"]] * len(cosines)
    return {kind: Searches(scores, vectors, data["needs"]) for kind, scores in kinds.items()}


class Ambient:
    """The queries, each one's results in the engine's order as vectors, and the results' subtopics."""

    def __init__(self, folder: Path, model: str = MODEL) -> None:
        def rows(name: str) -> list[list[str]]:
            text = (folder / "ambient" / name).read_text(errors="replace")
            return [line.split("\t") for line in text.split("\n")[1:] if line]

        topics, results = rows("topics.txt"), rows("results.txt")
        row_of = {topic: row for row, (topic, _) in enumerate(topics)}
        pairs = ((subtopic.split("."), result.split(".")) for subtopic, result in rows("STRel.txt"))
        self.judgements = np.array([(row_of[s[0]], int(r[1]) - 1, int(s[1])) for s, r in pairs])
        texts = [f"{row[2]} {row[3]}" for row in results]
        found = embedded("ambient", model, queries=[row[1] for row in topics], passages=texts)
        self.queries, self.results = found["queries"], found["passages"].reshape(len(topics), POOL, -1)
        self.cosines = np.einsum("tkd,td->tk", self.results, self.queries)

    def searches(self, topics: slice) -> Searches:
        """The topics, with their subtopics as needs."""
        needs: list[dict[int, list[int]]] = [{} for _ in self.queries]
        for topic, result, subtopic in self.judgements.tolist():
            needs[topic].setdefault(subtopic, []).append(result)
        return Searches(
            self.cosines[topics], self.results[topics], [[*own.values()] for own in needs[topics]]
        )

    def by_cosine(self, choose: Chooser) -> float:
        return self._alpha_ndcg(choose, self.cosines)

    def by_rank(self, choose: Chooser) -> float:
        return self._alpha_ndcg(choose, np.tile(np.arange(1, POOL + 1) ** -0.5, (len(self.queries), 1)))

    def _alpha_ndcg(self, choose: Chooser, scores: np.ndarray) -> float:
        lists = np.array([chosen(choose, *pair) for pair in zip(scores, self.results, strict=True)])
        return metrics.alpha_ndcg(lists, self.judgements).mean()

    def distinct(self, choose: Chooser) -> float:
        """Distinct results in a list of four, where each is there three times."""
        pools = zip(self.cosines.repeat(3, axis=1), self.results.repeat(3, axis=1), strict=True)
        return np.mean([len(set(chosen(choose, *pool, 4) // 3)) for pool in pools])

    def on_topic(self, choose: Chooser) -> float:
        """The share of a list on its topic, where only 15 or 60 of the candidates are."""
        everything, rng, shares = np.concatenate(self.results), np.random.default_rng(1), []
        for (topic, query), kept in product(enumerate(self.queries), (15, 60)):
            scores = everything @ query
            scores[topic * POOL + rng.permutation(POOL)[kept:]] = -1
            shares.append(np.mean(chosen(choose, scores, everything) // POOL == topic))
        return np.mean(shares)


def recall_rows(sets: dict[str, dict[str, Searches]], ambient: Ambient):
    choosers = ours(0.5), ours(0.7), peer()

    def row(name: str, *searches: Searches) -> list[str]:
        ratios = [np.mean([each.over_plain(choose) for each in searches], axis=0) for choose in choosers]
        return [name, *(" / ".join(f"{ratio:.3f}" for ratio in own) for own in ratios)]

    for name, kinds in sets.items():
        yield row(name, kinds["cosines"])
    for kind in sets[QUESTIONS[0]]:
        yield row(f"The three, scores are {kind}", *(kinds[kind] for kinds in sets.values()))
    yield row("AMBIENT", ambient.searches(slice(None)))
    yield row("AMBIENT, queries 12 to 22", ambient.searches(slice(11, None)))


def ambient_rows(data: Ambient):
    best = max(PEER_SETTINGS, key=lambda setting: data.by_cosine(peer(*setting)))
    choosers = {
        "Plain": ours(0),
        **{f"`cover`, {variety}": ours(variety) for variety in (0.3, 0.5, 0.7, 0.8, 1)},
        **{f"`{method}`, 0.5": ours(0.5, method) for method in ("mmr", "dpp", "max-sum")},
        "pyversity's default": peer(),
        "pyversity's best ({}, {:g})".format(*best): peer(*best),
    }
    for name, choose in choosers.items():
        figures = f"{data.by_cosine(choose):.3f}", f"{data.by_rank(choose):.3f}"
        yield [name, *figures, f"{data.distinct(choose):.1f}", f"{data.on_topic(choose):.0%}"]


def run(data: Path, model: str = MODEL) -> None:
    ambient, sets = Ambient(data, model), {name: questions(data, name, model) for name in QUESTIONS}
    print_table(
        ["Recall over plain's", "At 0.5", "At 0.7", "pyversity's default"], recall_rows(sets, ambient)
    )
    header = ["", "α-nDCG by cosine", "By the engine's rank", "Distinct in 4", "On the topic"]
    print_table(header, ambient_rows(ambient))

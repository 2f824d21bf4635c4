"""Every predictor, method, call, command and route, on a tiny input, on MovieLens 1M and on Globo."""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

import broaden
from benchmarks import service
from benchmarks.harness import duration, print_table, timed
from broaden import reach, variety
from broaden.io.demo import demo_tables
from broaden.io.writing import write_table
from broaden.predictors import PREDICTORS

BATCH = 1000
MOST_PAIRED_ITEMS = 20_000  # past this, a table of all pairs takes minutes and gigabytes
DIALS = {"variety": 0.4, "reach": 0.3}
JOBS = ("predictors", "methods", "calls", "commands", "routes")


class Input:
    def __init__(self, interactions: Path, items: Path | None, folder: Path) -> None:
        self.interactions, self.items, self.folder = interactions, items, folder
        folder.mkdir()

    @cached_property
    def file(self) -> Path:
        broaden.fit(self.interactions, items=self.items).save(self.folder / "model.broaden")
        return self.folder / "model.broaden"

    @cached_property
    def model(self) -> broaden.Model:
        return broaden.load(self.file)

    @cached_property
    def users(self) -> list:
        users = self.model.data.users
        return users.plain(np.random.default_rng(0).permutation(len(users))[:BATCH])

    @cached_property
    def candidates(self) -> pa.Table:
        return self.model.recommend(self.users, 100).select(["user", "item", "score"])

    @property
    def item(self) -> object:
        return self.candidates["item"][0].as_py()

    def costs(self, model: broaden.Model, **settings: object) -> str:
        """One request, and a list in a batch."""
        few = self.users[:20]
        one = best(lambda: [model.recommend(user, **settings) for user in few]) / len(few)
        batch = best(lambda: model.recommend(self.users, **settings)) / len(self.users)
        return f"{duration(one)} / {duration(batch)}"


def best(work: Callable[[], object]) -> float:
    return timed(work, runs=3, budget=1.5)[0]


def predictor_cell(name: str, given: Input) -> str:
    if name in ("ease", "svd-knn") and len(given.model.data.items) > MOST_PAIRED_ITEMS:
        return "not run"
    try:
        seconds, model = timed(lambda: broaden.fit(given.model.data, name), runs=2, budget=1.5)
    except broaden.InputError:
        return "refused"
    return f"{duration(seconds)} / {given.costs(model)}"


def calls(given: Input) -> Iterator[tuple[str, Callable[[], object]]]:
    model, candidates, user = given.model, given.candidates, given.users[0]
    reranker, own = broaden.fit_reranker(candidates, model.data), candidates.slice(0, 100)
    lists = model.recommend(given.users)
    yield "`load`", lambda: broaden.load(given.file)
    yield "`save`, once warm", lambda: model.save(given.folder / "copy.broaden")
    yield "`recommend`, a history of one item", lambda: model.recommend(history=[given.item], **DIALS)
    yield "`recommend`, explained", lambda: model.recommend(user, explain=True, **DIALS)
    yield "`recommend`, page 3 with a pin", lambda: model.recommend(user, page=3, pin=given.item, **DIALS)
    yield "`recommend`, 1,000 users, explained", lambda: model.recommend(given.users, explain=True, **DIALS)
    yield "`similar`", lambda: model.similar(given.item, **DIALS)
    yield "`rerank`, 1,000 users × 100", lambda: broaden.rerank(candidates, model.data, **DIALS)
    yield "`Reranker.rerank`, one user × 100", lambda: reranker.rerank(own, **DIALS)
    yield "`audit`, 1,000 lists", lambda: broaden.audit(lists, replace(model.data))
    yield "`audit` again, on the same data", lambda: broaden.audit(lists, model.data)


def commands(given: Input) -> Iterator[tuple[str, Callable[[], object]]]:
    source = [given.interactions, *(["--items", given.items] if given.items else [])]
    dials, lists = ["--variety", 0.4, "--reach", 0.3], given.folder / "lists.csv"
    write_table(given.candidates, scores := given.folder / "candidates.csv")
    lines = {
        "`fit`": ["fit", *source, "-o", given.folder / "fitted.broaden"],
        "`recommend MODEL --user`": ["recommend", given.file, "--user", given.users[0], *dials],
        "`recommend MODEL`, everyone": ["recommend", given.file, *dials, "-o", lists],
        "`recommend INTERACTIONS --user`, `clusdiv`": [
            "recommend",
            *source,
            "--user",
            given.users[0],
            "--cluster-cap",
            3,
        ],
        "`similar`": ["similar", given.file, given.item, *dials],
        "`rerank`, 1,000 users × 100": ["rerank", scores, "--history", given.interactions, *dials],
        "`audit`, everyone": ["audit", lists, "--history", *source],
        "`evaluate --report`": ["evaluate", *source, "--report", given.folder / "report.html"],
        "`tune`": ["tune", *source],
    }
    for name, line in lines.items():
        command = [sys.executable, "-m", "broaden", *map(str, line)]
        yield name, lambda command=command: subprocess.run(command, check=True, capture_output=True)


def routes(given: Input) -> Iterator[tuple[str, Callable[[], object]]]:
    user, query = given.users[0], "variety=0.4&reach=0.3"
    own = given.candidates.slice(0, 100).select(["item", "score"]).to_pylist()
    requests = {
        "`GET /v1/recommendations`": (f"/v1/recommendations?user={user}&{query}",),
        "the same, explained": (f"/v1/recommendations?user={user}&{query}&explain=true",),
        "`GET /v1/similar`": (f"/v1/similar?item={given.item}&{query}",),
        "`GET /v1/search`": ("/v1/search?q=th",),
        "`POST /v1/rerank`, 100 candidates": (
            "/v1/rerank",
            {"user": user, "candidates": own, "variety": 0.4},
        ),
        "`POST /v1/events`": ("/v1/events", [{"user": "visitor", "item": given.item}]),
    }
    with (
        service.running(["broaden", "serve", given.file]) as (port, _),
        service.connected(port) as connection,
    ):
        for name, request in requests.items():
            yield name, lambda request=request: service.ask(connection, *request)


def columns(jobs: Callable, inputs: list[Input], runs: int) -> list[tuple[str, ...]]:
    found = [{name: duration(timed(work, runs, 1.5)[0]) for name, work in jobs(given)} for given in inputs]
    return [(name, *(column[name] for column in found)) for name in found[0]]


def run(data: Path, *jobs: str) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        folder, names = Path(temporary), ["Demo", "MovieLens 1M", "Globo"]
        for table, name in zip(demo_tables(), ("ratings.csv", "items.csv"), strict=True):
            write_table(table, folder / name)
        inputs = [
            Input(folder / "ratings.csv", folder / "items.csv", folder / "demo"),
            Input(data / "ml-1m/ratings.dat", data / "ml-1m/movies.dat", folder / "ml-1m"),
            Input(data / "globo/clicks.parquet", None, folder / "globo"),
        ]
        for job in jobs or JOBS:
            if job == "predictors":
                rows = (
                    [f"`{name}`", *(predictor_cell(name, given) for given in inputs)] for name in PREDICTORS
                )
                print_table(["Predictor: fit / one request / a list in a batch", *names], rows)
            elif job == "methods":
                dialled = [(name, {"method": name, "variety": 0.4}) for name in variety.METHODS]
                dialled += [(name, {"reach_method": name, "reach": 0.3}) for name in reach.METHODS]
                rows = (
                    [f"`{name}`", *(each.costs(each.model, **dials) for each in inputs)]
                    for name, dials in dialled
                )
                print_table(["Method: one request / a list in a batch", *names], rows)
            else:
                work, runs = {"calls": (calls, 9), "commands": (commands, 3), "routes": (routes, 200)}[job]
                print_table([job.capitalize(), *names], columns(work, inputs, runs))

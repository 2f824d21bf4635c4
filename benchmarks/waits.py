"""How long each feature takes through Python, the command line and HTTP, on three real data sets."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

import broaden
from benchmarks import service
from benchmarks.harness import duration, print_table, timed

BATCH = 1000
DIALS = {"variety": 0.4, "reach": 0.3}
INPUTS = {
    "MovieLens 1M": ("ml-1m/ratings.dat", "ml-1m/movies.dat"),
    "The grocer": ("grocer/lines.parquet", "grocer/products.parquet"),
    "Globo": ("globo/clicks.parquet",),
}

Works = Iterator[tuple[str, Callable[[], object]]]


class Input:
    def __init__(self, folder: Path, interactions: Path, items: Path | None = None) -> None:
        self.folder, self.interactions, self.items = folder, interactions, items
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

    @cached_property
    def shown(self) -> list:
        return self.model.recommend(self.users[0], 500)["item"].to_pylist()


def calls(given: Input) -> Works:
    model, user, shown = given.model, given.users[0], given.shown
    yield "`recommend`, one user", partial(model.recommend, user, **DIALS)
    yield "The same, after 500 items", partial(model.recommend, user, after=shown, **DIALS)
    yield "`recommend`, 1,000 users", partial(model.recommend, given.users, **DIALS)
    yield "`similar`", partial(model.similar, shown[0], **DIALS)
    yield "`audience`, 100 items", partial(model.audience, shown[:100], 10)
    yield "`rerank`, 1,000 users × 100", partial(broaden.rerank, given.candidates, model.data, **DIALS)


def command(*words: object, **variables: str) -> None:
    line = [sys.executable, "-m", "broaden", *map(str, words)]
    subprocess.run(line, check=True, capture_output=True, env=os.environ | variables)


def first_run(*words: object) -> None:
    with tempfile.TemporaryDirectory() as empty:
        command(*words, NUMBA_CACHE_DIR=empty)


def commands(given: Input) -> Works:
    source = [given.interactions, *(["--items", given.items] if given.items else [])]
    dials, lists = [f"--{dial}={value}" for dial, value in DIALS.items()], given.folder / "lists.csv"
    csv.write_csv(given.model.recommend(given.users), lists)
    fit = "fit", *source, "-o", given.folder / "fitted.broaden"
    yield "`broaden fit`, with nothing compiled", partial(first_run, *fit)
    yield "`broaden fit`", partial(command, *fit)
    yield (
        "`broaden recommend`, one user",
        partial(command, "recommend", given.file, "--user", given.users[0], *dials),
    )
    yield "`broaden audit`, 1,000 lists", partial(command, "audit", lists, "--history", *source)
    yield (
        "`broaden evaluate --report`",
        partial(command, "evaluate", *source, "--report", given.folder / "report.html"),
    )
    yield "`broaden tune`", partial(command, "tune", *source)


def routes(given: Input) -> Works:
    user, item, query = given.users[0], given.shown[0], "variety=0.4&reach=0.3"
    own = given.candidates.slice(0, 100).select(["item", "score"]).to_pylist()
    requests = {
        "`GET /v1/recommendations`": (f"/v1/recommendations?user={user}&{query}",),
        "`POST /v1/rerank`, 100 candidates": ("/v1/rerank", {"user": user, "candidates": own, **DIALS}),
        "`POST /v1/events`": ("/v1/events", [{"user": "visitor", "item": item}]),
    }
    with service.running(["broaden", "serve", given.file]) as port, service.connected(port) as connection:
        for name, request in requests.items():
            yield name, partial(service.ask, connection, *request)


# Each one's works, and the most runs of a work.
JOBS = {"calls": (calls, 30), "commands": (commands, 2), "routes": (routes, 200)}


def run(data: Path, *jobs: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        inputs = [Input(Path(folder, name), *(data / one for one in files)) for name, files in INPUTS.items()]
        rows = [["The model file", *(f"{given.file.stat().st_size / 1e6:.0f} MB" for given in inputs)]]
        for works, runs in (JOBS[job] for job in jobs or JOBS):
            found = [{name: timed(work, runs)[0] for name, work in works(given)} for given in inputs]
            rows += [[name, *(duration(column[name]) for column in found)] for name in found[0]]
        print_table(["", *INPUTS], rows)

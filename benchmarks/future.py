"""What people do next: by time, by order, and over a day of news replayed through the service."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import broaden
from benchmarks import real_data
from benchmarks.harness import print_table
from broaden._numeric.sparse import Sparse, row_numbers
from broaden.data.dataset import Dataset
from broaden.data.histories import Histories
from broaden.data.reading import Reading
from broaden.io.interactions import read_dataset
from broaden.metrics import Hits
from broaden.predictors.next.sequences import Sequences

N, HOUR, DAY = 10, 3600, 86400
HALF_LIVES = 0.1, 0.3, 1  # in horizons; trending counts at its best
PUBLISHED = {"Beauty": "SASRec 0.053, BSARec 0.061", "ml-1m": "TALE 0.131, SASRec+ 0.182"}


def ndcg(lists: np.ndarray, hits: Sparse) -> float:
    return float(Hits.of(lists, hits).ndcg().mean())


def listed(model: Any, histories: Histories, **settings: Any) -> np.ndarray:
    return model._fitted.lists(histories, n=N, **settings).items


def asked(histories: Histories, taken: Sparse, repeats: bool = False) -> tuple[Histories, Sparse]:
    """Return the rows that have both a history and a hit."""
    if not repeats:
        taken = taken.where(~histories.preferences().holds(row_numbers(taken.offsets), taken.columns))
    rows = np.flatnonzero((histories.sizes > 0) & (taken.sizes > 0))
    return histories.take(rows), taken.take(rows)


def most_taken(counts: np.ndarray, histories: Histories, repeats: bool = False) -> np.ndarray:
    """Return the same ranking for each row, but for what it has seen."""
    ranked = np.argsort(-counts, kind="stable")[: N + histories.sizes.max()].astype(np.int32)
    seen = histories.preferences().holds(np.arange(len(histories))[:, None], ranked[None]) & (not repeats)
    return ranked[np.argsort(seen, axis=1, kind="stable")[:, :N]]


def trending(
    data: Dataset, horizon: float, histories: Histories, hits: Sparse, repeats: bool = False
) -> float:
    events = data.events
    ages = np.nanmax(events.times) - events.times
    weights = [values for values in (events.amounts, events.verdicts) if values is not None]
    liked = np.fmax.reduce(weights) > 0 if weights else 1
    counts = (
        np.bincount(events.items, liked * 0.5 ** (ages / horizon / h), len(data.items)) for h in HALF_LIVES
    )
    return max(ndcg(most_taken(each, histories, repeats), hits) for each in counts)


def moments(name: str, data: Dataset) -> list[tuple[str, float, float]]:
    """Return each moment's label, its time and the horizon."""
    times = data.histories.times
    if name == "globo":
        return [(f"day {days}", times.min() + days * DAY, HOUR) for days in (4.5, 9.5, 11.25, 12.75, 14.5)]
    if name == "online-retail":
        return [
            (day, np.datetime64(day, "s").astype(float), 30 * DAY) for day in ("2011-07-01", "2011-10-01")
        ]
    moment = float(np.quantile(times, 0.9))
    return [("the last tenth", moment, times.max() - moment + 1)]


def read(name: str, folder: Path) -> Dataset:
    from pyarrow import csv

    if name == "steam":
        table = csv.read_csv(folder / "steam/steam.train", parse_options=csv.ParseOptions(delimiter="\t"))
        return read_dataset(table.select([0, 1, 5]).rename_columns(["user", "item", "time"]))
    if name == "tmall":  # its dates have no year
        table = csv.read_csv(folder / "tmall/t_alibaba_data.csv")
        dates = [f"2013-{day}" for day in table["visit_datetime"].to_pylist()]
        table = pa.table({"user": table[0], "item": table[1], "event": table[2], "time": dates})
        weights = real_data.LOGS[name][1]["event_weights"]
        return read_dataset(table, reading=Reading(event_weights=weights, date_format="%Y-%m-%d"))
    return real_data.read(name, folder)


def by_time(folder: Path) -> None:
    def rows() -> Iterator[list[str]]:
        for name in ("globo", "online-retail", "ml-100k", "ml-latest-small", "steam", "tmall"):
            data = read(name, folder)
            for label, moment, horizon in moments(name, data):
                before, after = data.cut(moment, moment + horizon)
                models = broaden.fit(before), broaden.fit(before.without_times())
                taken = after.preferences().where(data.feedback.relevant(after))
                cases = {"": (asked(before.histories, taken), False)}
                if name == "online-retail":
                    cases[", `repeats`"] = asked(before.histories, taken, True), True
                for case, ((histories, hits), repeats) in cases.items():
                    ours, plain = (ndcg(listed(one, histories, repeats=repeats), hits) for one in models)
                    trend = trending(before, horizon, histories, hits, repeats)
                    figures = [f"{value:.3f}" for value in (ours, plain, trend)]
                    ratios = f"{ours / plain:.2f}×", f"{ours / trend:.2f}×"
                    yield [
                        name,
                        label + case,
                        f"{len(histories):,}",
                        models[0].predictor.name,
                        *figures,
                        *ratios,
                    ]

    header = ["Data", "Moment", "Users", "Settled on", "Default", "Without times", "Trending"]
    print_table([*header, "Over no times", "Over trending"], rows())


def by_order(folder: Path) -> None:
    def rows() -> Iterator[list[str]]:
        for name, published in PUBLISHED.items():
            lines = [list(map(int, line.split())) for line in (folder / f"sequences/{name}.txt").open()]
            log = {"user": [line[0] for line in lines for _ in line[1:]]}
            log["item"] = [item for line in lines for item in line[1:]]
            data = read_dataset(pa.table(log), reading=Reading(ordered=True))
            sequences = Sequences.of(data.histories)
            (seen, last), (train, _) = (data.cut(sequences.times[sequences.stops - back]) for back in (1, 2))
            yield [name, f"{ndcg(listed(broaden.fit(train), seen.histories), last.liked()):.4f}", published]

    print_table(["Next item", "Default", "Published"], rows())


def replay(folder: Path) -> None:
    """Post a day of Globo minute by minute, each time first asking for some of the coming readers' lists."""
    from starlette.testclient import TestClient

    from broaden.service.app import create_app
    from broaden.service.options import Options
    from broaden.service.service import Service

    data = read("globo", folder)
    events = data.events.take(np.argsort(data.events.times, kind="stable"))
    start, rng = events.times[0] + 9.5 * DAY, np.random.default_rng(0)
    users, items = data.users.values.to_pylist(), data.items.values.to_pylist()
    past = events.where(events.times < start)
    log = pa.table(
        {"user": data.users.take(past.users), "item": data.items.take(past.items), "time": past.times}
    )
    model, seen = broaden.fit(log), {}
    for user, item in zip(past.users.tolist(), past.items.tolist(), strict=True):
        seen.setdefault(user, set()).add(item)
    fading = np.array(HALF_LIVES)[:, None] * HOUR
    counts = np.array(
        [np.bincount(past.items, w, len(items)) for w in 0.5 ** ((start - past.times) / fading)]
    )
    gains: dict[str, list[list[float]]] = {"Everyone": [], "Returning": [], "New": [], "The first hour": []}
    with tempfile.TemporaryDirectory() as temporary:
        model.save(path := f"{temporary}/model.broaden")
        service = Service(Options(path, f"{temporary}/events.db", fade_after=0))
        with TestClient(create_app(service), "http://localhost") as client:
            for now in np.arange(start, start + DAY, 60):
                first, stop, far = np.searchsorted(events.times, [now, now + 60, now + HOUR])
                coming = np.unique(events.users[first:stop])
                for user in coming[rng.random(len(coming)) < 0.08].tolist():
                    had = seen.get(user, set())
                    hits = {
                        items[k] for k in set(events.items[first:far][events.users[first:far] == user]) - had
                    }
                    reply = client.get(
                        "/v1/recommendations", params={"user": users[user], "n": N, "log": False}
                    )
                    lists = [[row["item"] for row in reply.json()["items"]]]
                    lists.append(_stale(model, users[user], [items[k] for k in had]))
                    for each in counts:
                        ranked = np.flatnonzero(each > 1e-3)
                        lists.append(
                            [items[k] for k in ranked[np.argsort(-each[ranked])] if k not in had][:N]
                        )
                    groups = ["Everyone", "Returning" if had else "New"] + ["The first hour"] * int(
                        now < start + HOUR
                    )
                    for group in groups if hits else []:
                        gains[group].append([_gain(each, hits) for each in lists])
                minute = events.take(np.arange(first, stop))
                clicks = list(
                    zip(minute.users.tolist(), minute.items.tolist(), minute.times.tolist(), strict=True)
                )
                if clicks:
                    posted = [
                        {"user": users[user], "item": items[item], "time": at} for user, item, at in clicks
                    ]
                    client.post("/v1/events", json=posted).raise_for_status()
                service.follow_trend()  # the replay runs too fast to wait for the periodic update
                counts *= 0.5 ** (60 / fading)
                for user, item, at in clicks:
                    seen.setdefault(user, set()).add(item)
                    counts[:, item] += 0.5 ** ((now + 60 - at) / fading[:, 0])

    def rows() -> Iterator[list[str]]:
        for group, found in gains.items():
            live, stale, *trends = np.mean(found, axis=0)
            figures = (f"{value:.3f}" for value in (live, max(trends), stale))
            yield [group, f"{len(found):,}", *figures, f"{live / max(trends):.2f}×"]

    print_table(
        ["A day of Globo", "Lists", "Service", "Live trending", "No live trend", "Over trending"], rows()
    )


def _stale(model: Any, user: Any, seen: list[Any]) -> list[Any]:
    known = [item for item, code in zip(seen, model.data.items.positions(seen), strict=True) if code >= 0]
    return model.recommend(user, N, history=[], exclude=known or None)["item"].to_pylist()


def _gain(ranked: list[Any], hits: set[Any]) -> float:
    discounts = 1 / np.log2(np.arange(N) + 2)
    found = sum(discount for item, discount in zip(ranked, discounts, strict=False) if item in hits)
    return found / discounts[: len(hits)].sum()


JOBS = {"time": by_time, "order": by_order, "replay": replay}


def run(data: Path, *jobs: str) -> None:
    for job in jobs or JOBS:
        JOBS[job](data)

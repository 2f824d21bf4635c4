"""Whether a tuned budget holds in the month after tuning, on Online Retail."""

from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pyarrow as pa

import broaden
from benchmarks import judges, real_data
from benchmarks.harness import print_table
from broaden import metrics
from broaden._numeric.sparse import row_numbers
from broaden.evaluation.splits import Split

JOBS = ("model", "reranker")
N, DAY, MONTHS = 10, 86400, (7, 9, 10)
HEADER = ["Loss of nDCG@10", "Items shown", "Seen sameness", "Slots unsold for 90 days"]


def month(data, start: float) -> Split:
    """The shop as it stood at `start`, with only the items sold so far, and its next month."""
    train, later = data.cut(start, start + 30 * DAY)
    train = replace(train, catalogue=train.catalogue.without(train.total("seen") == 0))
    return Split(train, later, train.histories, moment=start)


def figures(split: Split, labels: dict, plain: pa.Table, tuned: pa.Table) -> list[float]:
    """Sameness is judged by the words of the descriptions."""
    train, users = split.train, split.users()
    codes = [train.items.encode(table["item"]).reshape(-1, N) for table in (plain, tuned)]
    judge, unsold = judges.Judge(labels, train), ~(train.trend.last > split.moment - 90 * DAY)
    before, after = (
        np.array(
            [
                metrics.Hits.of(lists, split.relevant.take(users)).ndcg().mean(),
                len(np.unique(lists)),
                judge.sameness_by_place(lists)[0],
            ]
        )
        for lists in codes
    )
    return [1 - after[0] / before[0], after[1] / before[1], after[2] / before[2] - 1, unsold[codes[1]].mean()]


def of_model(data, labels: dict, start: float) -> list[float]:
    split = month(data, start)
    users, model = split.train.users.take(split.users()), broaden.fit(split.train)
    tuned = broaden.tune(model, "2%", n=N).model
    return figures(split, labels, model.recommend(users, n=N), tuned.recommend(users))


def of_reranker(data, labels: dict, start: float) -> list[float]:
    """Plain EASE stands in for an outside ranker. It is tuned on the month before, and then trained again."""
    earlier, split = month(data, start - 30 * DAY), month(data, start)
    candidates, later = (
        broaden.fit(one.train, "ease", regularisation=200).recommend(one.train.users.take(one.users()), n=200)
        for one in (earlier, split)
    )
    liked = earlier.relevant
    held_out = {"user": data.users.take(row_numbers(liked.offsets)), "item": data.items.take(liked.columns)}
    reranker = broaden.tune(candidates, "2%", n=N, held_out=pa.table(held_out), history=earlier.train).model
    return figures(split, labels, broaden.rerank(later, n=N), reranker.rerank(later))


def run(folder: Path, *jobs: str) -> None:
    data, labels = real_data.read("online-retail", folder), judges.by_words("online-retail", folder).labels
    starts, rows = [datetime(2011, month, 1, tzinfo=UTC).timestamp() for month in MONTHS], []
    for job in jobs or JOBS:
        tuned = {"model": of_model, "reranker": of_reranker}[job]
        each = np.array([tuned(data, labels, start) for start in starts])
        loss, *rest = each.mean(axis=0)
        losses = ", ".join(f"{one:.1%}" for one in each[:, 0])
        rows.append([job, f"{loss:.1%} ({losses})", *"{:.2f}× {:+.1%} {:.1%}".format(*rest).split()])
    print_table(["Tuned to 2%", *HEADER], rows)

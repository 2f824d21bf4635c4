"""Likings and labels of real data sets, and a judge that compares listed items by those labels alone."""

import csv
import json
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from benchmarks import real_data
from broaden._numeric.sparse import row_numbers
from broaden.data.dataset import Dataset


class Labelled(NamedTuple):
    likings: pa.Table  # user, item
    labels: dict  # from an item's id to its labels


class Judge:
    """Compares items by the TF-IDF cosine of their labels."""

    def __init__(self, labels: dict, data: Dataset) -> None:
        terms: dict[str, int] = {}
        rows = [{terms.setdefault(one, len(terms)) for one in labels.get(id_, ())} for id_ in ids_of(data)]
        cells = [(row, term) for row, own in enumerate(rows) for term in own]
        held = sparse.csr_array((np.ones(len(cells)), np.transpose(cells)), (len(rows), len(terms)))
        held = held * (np.log((1 + len(rows)) / (1 + held.sum(axis=0))) + 1)
        self.vectors = sparse.csr_array(held / np.sqrt(held.power(2).sum(axis=1)).clip(1e-9)[:, None])

    def pairs(self, lists: np.ndarray) -> np.ndarray:
        first, second = (lists[:, side].ravel() for side in np.triu_indices(lists.shape[1], 1))
        return (self.vectors[first] * self.vectors[second]).sum(axis=1)

    def sameness_by_place(self, lists: np.ndarray) -> tuple[float, float, float]:
        """Seen sameness, and the mean similarity within the first four places and within the list."""
        pairs, lower = (
            self.pairs(lists).reshape(len(lists), -1).mean(axis=0),
            np.triu_indices(lists.shape[1], 1)[1],
        )
        seen = np.average(pairs, weights=1 / np.log2(lower + 2) / lower)
        return seen, pairs[lower < 4].mean(), pairs.mean()


def ids_of(data: Dataset) -> list:
    return data.items.values.to_pylist()


def likings_of(data: Dataset) -> pa.Table:
    keep = data.feedback.relevant(data.histories)
    users, items = row_numbers(data.histories.offsets)[keep], data.histories.items[keep]
    return pa.table({"user": users, "item": data.items.take(items)})


def by_genres(name: str, folder: Path) -> Labelled:
    data = real_data.read(name, folder)
    genres = data.catalogue.groups()[1]
    labels = np.split(genres.columns, genres.offsets[1:-1])
    return Labelled(likings_of(data), dict(zip(ids_of(data), labels, strict=True)))


def by_words(name: str, folder: Path) -> Labelled:
    data = real_data.read(name, folder)
    words = [
        re.findall(r"\w\w+", title.lower()) for title in data.catalogue.titles(np.arange(len(data.items)))
    ]
    return Labelled(likings_of(data), dict(zip(ids_of(data), words, strict=True)))


def beauty(_: str, folder: Path) -> Labelled:
    """By brands and categories. Items with under nine users are left out, so that EASE can hold the rest."""
    lines = [[*map(int, line.split())] for line in (folder / "sequences/Beauty.txt").read_text().splitlines()]
    users, items = np.array([(line[0], item) for line in lines for item in line[1:]]).T
    keep = np.bincount(items)[items] >= 9
    labels = json.loads((folder / "sequences/Beauty_item2attributes.json").read_text())
    return Labelled(pa.table({"user": users[keep], "item": items[keep]}), {int(k): labels[k] for k in labels})


def steam(_: str, folder: Path) -> Labelled:
    """By publisher. A row's game and the five before it are all games that the user reviewed."""
    rows = [line.split("\t") for line in (folder / "steam/steam.train").read_text().splitlines()[1:]]
    pairs = sorted({(int(row[0]), item) for row in rows for item in [int(row[1]), *json.loads(row[2])]})
    users, items = np.transpose(pairs)
    return Labelled(pa.table({"user": users, "item": items}), {int(row[1]): [row[4]] for row in rows})


def directors(folder: Path) -> dict:
    lines = (folder / "ml-1m/directors.tsv").read_text("latin-1").splitlines()
    return {int(cells[0]): [cells[1]] for cells in (line.split("\t") for line in lines)}


def tags(folder: Path) -> dict:
    found = defaultdict(list)
    with (folder / "ml-latest-small/tags.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            found[int(row["movieId"])].append(row["tag"].lower())
    return found

"""The data sets, cut down as the papers describe."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from broaden._numeric.sparse import Sparse, row_numbers
from broaden.data.arrow import from_numpy
from broaden.data.dataset import Dataset
from broaden.data.reading import Reading
from broaden.errors import InputError
from broaden.io.interactions import read_dataset


def dataset_of(ratings: Sparse, high: float) -> Dataset:
    """A dataset of the users and items that have a rating, in which `high` or more is a hit."""
    if not len(ratings.values):
        raise InputError("no ratings are left after the papers' filters; is the data set complete?")
    columns = {"user": row_numbers(ratings.offsets), "item": ratings.columns, "rating": ratings.values}
    table = pa.table({name: from_numpy(values) for name, values in columns.items()})
    return read_dataset(table, reading=Reading(like_from=high))


def often_rated_items(ratings: Sparse, least: int) -> np.ndarray:
    """Mark the ratings of items that have at least `least`."""
    return np.bincount(ratings.columns)[ratings.columns] >= least


def active_users(ratings: Sparse, least: int) -> np.ndarray:
    """Mark the ratings of users who gave at least `least`."""
    return np.repeat(ratings.sizes >= least, ratings.sizes)


def _jester(ratings: Sparse) -> Dataset:
    """Sample 5,000 users and shift their ratings to 0..20.

    Only that shift gives the printed distances. The thesis's high rating of 9 becomes 19.
    """
    sample = ratings.take(np.sort(np.random.default_rng(0).permutation(len(ratings))[:5000]))
    return dataset_of(sample.with_values(sample.values + 10), high=19)


def _book_crossing(ratings: Sparse) -> Dataset:
    """Keep the busier items and users. The thesis swaps the two limits; these give its printed sizes."""
    return dataset_of(ratings.where(often_rated_items(ratings, 20) & active_users(ratings, 10)), high=9)


@dataclass(frozen=True)
class Study:
    """One of the thesis's data sets and the settings that it is run with."""

    title: str
    source: str  # a name for `load_dataset`
    prepare: Callable[[Sparse], Dataset]
    n: int
    histogram_caps: tuple[int, ...]
    bounds: tuple[int, ...]  # `random`'s B; the whole catalogue follows them
    repeats: int  # splits to pool for recall, since one of 1.4% can hold very few cases
    printed: dict[str, float]  # Tables 4.1 and 4.2


_CAPS, _BOUNDS = (20, 15, 10, 5, 1), (50, 100, 150, 200, 250, 300, 500, 1000)
STUDIES = [
    Study(
        "MovieLens",
        "ml-1m",
        lambda ratings: dataset_of(ratings, high=5),
        n=20,
        histogram_caps=_CAPS,
        bounds=_BOUNDS,
        repeats=1,
        printed={"users": 6041, "items": 3953, "mean": 0.924, "sd": 0.075},
    ),
    Study(
        "Jester",
        "jester",
        _jester,
        n=10,
        histogram_caps=(10, 7, 5, 3, 1),
        bounds=(20, 30, 40, 50, 60, 80),
        repeats=20,
        printed={"users": 5000, "items": 101, "mean": 0.847, "sd": 0.170},
    ),
    Study(
        "Book-Crossing",
        "book-crossing",
        _book_crossing,
        n=20,
        histogram_caps=_CAPS,
        bounds=_BOUNDS,
        repeats=4,
        printed={"users": 6358, "items": 2177, "mean": 0.982, "sd": 0.031},
    ),
]

import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("BROADEN_DATA")
    if not folder:
        pytest.skip("set BROADEN_DATA to the folder of real data sets")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def planted():
    """300 users and 200 items in five taste groups: user u likes the items i with i % 5 == u % 5."""
    rng = np.random.default_rng(0)
    catalogue = np.arange(200)
    rows = []
    for user in range(300):
        own = catalogue % 5 == user % 5
        chance = np.where(own, 8.0, 1.0) / (catalogue + 20)
        for item in rng.choice(200, rng.integers(12, 30), replace=False, p=chance / chance.sum()):
            rating = rng.integers(4, 6) if own[item] else rng.integers(1, 5)
            rows.append({"user": f"u{user}", "item": f"i{item}", "rating": float(rating)})
    times = 1_600_000_000 + 60 * rng.permutation(len(rows))
    return pa.Table.from_pylist(rows).append_column("time", pa.array(times))


@pytest.fixture(scope="session")
def planted_items():
    """The item table of `planted`, with ten more items that no one has rated."""
    genres = ["Action", "Comedy", "Drama", "Horror", "Romance"]
    return pa.Table.from_pylist(
        [
            {
                "item": f"i{item}",
                "title": f"{genres[item % 5]} story {item}",
                "genres": genres[item % 5] + ("|Classic" if item % 7 == 0 else ""),
                "brand": f"brand{item % 8}",
                "price": 5.0 + item % 13,
            }
            for item in range(210)
        ]
    )


@pytest.fixture(scope="session")
def demo_folder(tmp_path_factory):
    """ratings.csv and items.csv, as `broaden demo --write` leaves them."""
    from broaden.cli import main

    folder = tmp_path_factory.mktemp("demo")
    assert main(["demo", "--write", str(folder)]) == 0
    return folder

"""Small logs in which time and order matter."""

from functools import cache

import numpy as np
import pyarrow as pa

START, HOUR, DAY = 1_700_000_000.0, 3600.0, 86400.0


@cache
def news(clicks=12_000):
    """Four days. Article i appears at hour i / 2 and fades within hours; reader u prefers topic u % 3."""
    rng = np.random.default_rng(0)
    hours, users = np.sort(rng.uniform(2, 96, clicks)), rng.integers(1500, size=clicks)
    ages = hours[:, None] - np.arange(192) / 2
    liking = np.where(np.arange(192) % 3 == users[:, None] % 3, 2.5, 0) + rng.normal(0, 0.5, 192)
    chances = np.where(ages >= 0, liking - ages / 3, -np.inf) + rng.gumbel(size=ages.shape)
    return pa.table({"user": users, "item": chances.argmax(axis=1), "time": (START + hours * HOUR).round()})


@cache
def shop():
    """A year. A customer buys one of items 0-9 every 10 days, one of 10-19 every 60, and more by taste."""
    rng = np.random.default_rng(0)
    rows = []
    for user in range(200):
        for item, period in ((rng.integers(10), 10), (10 + rng.integers(10), 60)):
            rows += [(user, item, day) for day in np.arange(rng.uniform(0, period), 365, period)]
        others = 20 + user % 4 + 4 * rng.choice(50, 20, replace=False)
        rows += [(user, item, rng.uniform(0, 365)) for item in others]
    users, items, days = np.array(rows).T
    return pa.table(
        {"user": users.astype(int), "item": items.astype(int), "time": START + days.round() * DAY}
    )


@cache
def series():
    """No times. Each user watches a run of episodes in order, from anywhere among 120."""
    rng = np.random.default_rng(0)
    runs = [(rng.integers(120) + np.arange(rng.integers(4, 12))) % 120 for _ in range(400)]
    return pa.table({"user": np.repeat(np.arange(400), list(map(len, runs))), "item": np.concatenate(runs)})


GONE = set(range(0, 200, 5))


def year(gone):
    """A year of 400 customers and 200 items, of which `gone` stop selling halfway."""
    rng = np.random.default_rng(0)
    chances = 1 / (np.arange(200) + 10)
    items, days = rng.choice(200, 12_000, p=chances / chances.sum()), rng.random(12_000) * 365
    table = pa.table({"user": rng.integers(0, 400, 12_000), "item": items, "time": 1.6e9 + days * 86400})
    return table.filter(~np.isin(items, list(gone)) | (days < 180))


def with_guests():
    """That year, in which guests then buy item 5 and return item 10, having bought item 15 long before."""
    sales = year(GONE).append_column("quantity", pa.array(np.ones(len(year(GONE)), int)))
    times = 1.6e9 + 86400 * np.array([360, 360, 200])
    guests = {"user": pa.nulls(3, "int64"), "item": [5, 10, 15], "time": times, "quantity": [1, -1, 1]}
    return pa.concat_tables([sales, pa.table(guests)])

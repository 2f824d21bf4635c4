"""Every rule reads conditions and compares labels in the same way."""

from datetime import date, datetime

import pyarrow as pa
import pytest
from support.lists import candidates, items_of

import broaden

SCORED = candidates([4.0, 3, 2, 1])
DAYS = [date(2023, 11, 20), date(2024, 2, 1), date(2024, 3, 18), date(2024, 7, 25)]
ITEMS = pa.table(
    {
        "item": range(4),
        "title": ["Salt and price<3", "Up, Down", "Up", "Down"],
        "genres": ["Drama", "Drama|Rock and Roll", "Crime", "Comedy"],
        "price": [25, 9, 30, 12],
        "published": [day.isoformat() for day in DAYS],
    }
)


def rerank(items=ITEMS, **rules):
    return items_of(broaden.rerank(SCORED, items=items, **rules))


@pytest.mark.parametrize(
    ("where", "listed"),
    [
        ("genres=Drama and price<20", [1]),
        ("genres=Drama AND price < 20", [1]),
        ("genres=Drama && price<20", [1]),
        ("genres=Drama, price<20", [1]),
        ("genres=Drama and price<20 or genres=Comedy", [1, 3]),
        ("genres=Crime|price<10", [1, 2]),
        ("genres=rock and roll and price>1", [1]),
        ("genres=Drama,Crime", [0, 1, 2]),
        ("genres!=Drama, Crime", [3]),
        ("title=Up, Down", [1]),
        ("title='Salt and price<3' or price=12", [0, 3]),
    ],
)
def test_conditions_combine(where, listed, caplog):
    assert rerank(where=where) == listed and not caplog.text


@pytest.mark.parametrize(
    "published",
    [
        ITEMS["published"],
        DAYS,
        [datetime(day.year, day.month, day.day, 12) for day in DAYS],
        [f"{day:%d/%m/%Y} 12:00" for day in DAYS],
        [f"{day:%B %d, %Y}" for day in DAYS],
    ],
)
def test_dates_compare_as_dates(published):
    items = ITEMS.set_column(4, "published", pa.chunked_array([published]))
    for where, listed in [
        ("published>2024-02-01", [2, 3]),
        ("published>=2024-02-01", [1, 2, 3]),
        ("published<=1 Feb 2024", [0, 1]),
        ("published<2024", [0]),
        ("published=2024-03|2024-02-01", [1, 2]),
        ("published>2024-03-18T13:00:00Z", [3]),
        ({"published": DAYS[3]}, [3]),
    ]:
        assert rerank(items, where=where) == listed, where


@pytest.mark.parametrize(("rule", "amount"), [("boost", 9), ("floors", 2), ("shares", 1)])
def test_every_rule_knows_dates_and_joins(rule, amount):
    assert rerank(n=2, **{rule: {"published>2024-02-01 and price>1": amount}}) == [2, 3]


@pytest.mark.parametrize("brands", [["Acme", "ACME", " acme"], ["Caf\u00e9", "Cafe\u0301", "CAF\u00c9"]])
def test_a_label_is_one_label_in_any_case_or_form(brands):
    items = ITEMS.append_column("brand", pa.array(["Norn", *brands]))
    assert rerank(items, caps={"brand": 1}) == [0, 1]
    assert rerank(items, where=f"brand={brands[1]}") == [1, 2, 3]


@pytest.mark.parametrize(
    ("rules", "note"),
    [
        ({"where": "genres=Darma"}, "no item has genres 'Darma'; the nearest label is 'Drama'"),
        ({"where": "genres!=Darma"}, "the nearest label is 'Drama'"),
        ({"floors": {"genres=Crme": 1}}, "the nearest label is 'Crime'"),
        ({"where": "price<0"}, "no item meets the filter 'price<0'"),
    ],
)
def test_a_condition_that_misses_says_so(rules, note, caplog):
    rerank(**rules)
    assert note in caplog.text


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("published>01/02/2024", "compared with dates such as 2024-02-01, not with '01/02/2024'"),
        ("published>2024-13-45", "compared with dates"),
        ("price>2024-02-01", "'price' of the item table does not hold dates"),
        ("genres>2024-02-01", "'genres' of the item table does not hold dates"),
        (" or ".join(["price=1"] * 101), "at most 100 comparisons"),
        ([3], "a condition looks like"),
    ],
)
def test_a_condition_that_cannot_be_read_is_refused(where, message):
    with pytest.raises(broaden.InputError, match=message):
        rerank(where=where)


def test_a_stock_column_that_stops_the_dials_is_named(caplog):
    items = ITEMS.append_column("inventory", pa.array([0] * 4))
    assert rerank(items, n=2) == [0, 1] and not caplog.text
    assert rerank(items, n=2, variety=1) == [0, 1]
    assert "the column 'inventory' has no item in stock, so no dial" in caplog.text

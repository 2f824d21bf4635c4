"""A cluster reads a table's columns as one machine does."""

import numpy as np
import pyarrow as pa
import pytest

import broaden
from broaden.data.reading import Reading

pytestmark = pytest.mark.xdist_group("spark")

ORDERS = {
    "Order ID": ["#1", "#1", "#1", "#2", "#3"],
    "Email": ["a@x", None, None, None, "b@x"],
    "sku": list("pqrrp"),
    "product_name": ["Pen", "Quill", "Rule", "Rule", "Pen"],
    "is_purchased": [True, False, True, True, True],
}


def test_orders_flags_and_titles(spark):
    from broaden.spark import fit

    ours = fit(spark.createDataFrame(pa.table(ORDERS)), "popular").data
    expected = broaden.fit(ORDERS, "popular").data
    assert ours.total("seen").tolist() == expected.total("seen").tolist() == [2, 1, 1]
    assert ours.catalogue.titles(np.arange(3)) == ["Pen", "Quill", "Rule"]


def test_distances_run_the_other_way(spark):
    from broaden.spark.frames import ordered_in

    frame = spark.createDataFrame(pa.table({"user": [1, 1], "item": [1, 2], "distance": [0.25, 0.5]}))
    assert ordered_in(frame, "candidates", Reading()).toArrow()["score"].to_pylist() == [-0.25, -0.5]


def test_vector_columns_become_lists(spark):
    from pyspark.ml.linalg import Vectors

    from broaden.spark.frames import local

    rows = [(1, Vectors.dense(1, 2)), (2, Vectors.sparse(2, {1: 3}))]
    assert local(spark.createDataFrame(rows, ["item", "v"]))["v"].to_pylist() == [[1, 2], [0, 3]]


def test_guests_and_clocks(spark):
    from broaden.io.interactions import read_dataset
    from broaden.spark.frames import interactions_in

    log = {"customer_id": [0, 0, 0, 7, 8], "sku": list("pqrpq"), "Date": ["2021-03-14"] * 5}
    log["Time"] = [f"{hour}:30" for hour in range(9, 14)]
    narrowed = interactions_in(spark.createDataFrame(pa.table(log)), "log", Reading()).toArrow()
    ours, expected = read_dataset(narrowed.drop_columns("key")), read_dataset(log)
    assert ours.users.values.to_pylist() == [7, 8]
    assert ours.histories.times.tolist() == expected.histories.times.tolist()


@pytest.mark.parametrize(
    "log",
    [
        ORDERS | {"Financial Status": ["refunded", None, None, "paid", "paid"]},
        {"user": [1, 2, 3], "product_ids": ["p;q", "q", "r;p;q"]},
        {"user": [1, 2, 3], "items": [["p", "q"], [], ["q"]]},
        {"user": [1, 2], "items": [[{"item_id": "p", "quantity": 2}], [{"item_id": "q", "quantity": 1}] * 2]},
        {"user": [1, 2, 3, 4, 1], "item": list("ppppq"), "quantity": [900, 3000, 1000, 2000, 1]},
    ],
)
def test_statuses_lists_and_usual_quantities(spark, log):
    from broaden.spark import fit

    ours = fit(spark.createDataFrame(pa.table(log)), "popular")
    expected = broaden.fit(log, "popular")
    assert ours.data.items.values == expected.data.items.values
    for name in ours.data.totals.by_item:
        assert ours.data.total(name) == pytest.approx(expected.data.total(name))
    assert ours.columns.items() >= expected.columns.items()

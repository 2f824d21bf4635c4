"""A cluster reads a table's columns as one machine does."""

import numpy as np
import pyarrow as pa
import pytest
from support.timed import with_guests

import broaden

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
    from broaden.spark import rerank

    frame = spark.createDataFrame(pa.table({"user": [1, 1], "item": [1, 2], "distance": [0.5, 0.25]}))
    assert rerank(frame).toArrow().sort_by("rank")["item"].to_pylist() == [2, 1]


def test_vector_columns_become_lists(spark):
    from pyspark.ml.linalg import Vectors

    from broaden.spark import fit

    rows = [(1, Vectors.dense(3, 4)), (2, Vectors.sparse(2, {1: 1}))]
    log = {"user": [1, 2], "item": [1, 2]}
    ours = fit(
        spark.createDataFrame(pa.table(log)), "popular", vectors=spark.createDataFrame(rows, ["item", "v"])
    )
    expected = broaden.fit(log, "popular", vectors=pa.table({"item": [1, 2], "v": [[3.0, 4.0], [0.0, 1.0]]}))
    assert ours.data.catalogue.vectors.tolist() == expected.data.catalogue.vectors.tolist()


def test_guests_and_clocks(spark):
    from broaden.spark import fit

    log = {"customer_id": [0, 0, 0, 7, 8], "sku": list("pqrpq"), "Date": ["2021-03-14"] * 5}
    log["Time"] = [f"{hour}:30" for hour in range(9, 14)]
    ours = fit(spark.createDataFrame(pa.table(log)), "popular", half_life="1h").data
    expected = broaden.fit(log, "popular", half_life="1h").data
    assert ours.n_users == expected.n_users == 2
    assert ours.total("likings") == pytest.approx(expected.total("likings"))
    assert ours.total("likings")[0] < ours.total("likings")[1]


def test_a_late_sale_to_a_guest_shows_that_an_item_is_on_offer(spark):
    from broaden.spark import fit

    sales = with_guests()
    ours, local = fit(spark.createDataFrame(sales), "popular").data, broaden.fit(sales, "popular").data
    assert ours.stopped[ours.items.positions([5, 10, 15])].tolist() == [False, True, True]
    assert ours.stopped.tolist() == local.stopped[local.items.encode(ours.items.values)].tolist()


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

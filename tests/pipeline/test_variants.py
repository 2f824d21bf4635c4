"""The sizes and colours of one product are seen together and listed once."""

from collections import Counter
from functools import partial

import numpy as np
import pyarrow as pa
import pytest
from support.lists import by_user, items_of

import broaden

ITEMS = pa.table(
    {
        "item": ["shirt-s", "shirt-m", "shirt-l", "mug", "cap-red", "cap-blue"],
        "handle": ["shirt", "shirt", "shirt", None, "cap", "cap"],
        "size": ["S", "M", "L", None, "M", "M"],
    }
)
BOUGHT = {"a": "shirt-s mug", "b": "shirt-m cap-red", "c": "shirt-m shirt-l mug", "d": "mug", "e": "shirt-s"}
LOG = pa.Table.from_pylist(
    [{"user": user, "item": item} for user, own in {**BOUGHT, "f": "shirt-m"}.items() for item in own.split()]
)
SCORED = pa.table(
    {
        "user": ["d"] * 5,
        "item": ["shirt-l", "shirt-s", "new", "cap-blue", "cap-red"],
        "score": [5.0, 4, 3, 2, 1],
    }
)


@pytest.fixture(scope="module", params=["fitted", "loaded"])
def shop(request, tmp_path_factory):
    model = broaden.fit(LOG, items=ITEMS, variants="Handle")
    model.save(path := tmp_path_factory.mktemp("variants") / "m")
    return model if request.param == "fitted" else broaden.load(path)


def test_a_product_is_listed_once_as_its_most_liked_variant(shop):
    assert items_of(shop.recommend("d")) == ["shirt-m", "cap-red"]
    assert set(items_of(shop.recommend("d", variety=1, reach=1))) == {"shirt-m", "cap-red"}


def test_having_one_variant_is_having_them_all(shop):
    for lists in shop.recommend("e"), shop.recommend(history=["shirt-l"]), shop.similar("shirt-l"):
        assert "mug" in items_of(lists) and not any("shirt" in item for item in items_of(lists))
    assert items_of(shop.recommend("d", exclude="shirt-l")) == ["cap-red"]


def test_filters_and_pins_choose_the_variant(shop):
    assert items_of(shop.recommend("d", where="size=L")) == ["shirt-l"]
    assert items_of(shop.recommend("d", allow=["shirt-s", "cap-blue"])) == ["shirt-s", "cap-blue"]
    assert items_of(shop.recommend("d", pin="cap-blue")) == ["cap-blue", "shirt-m"]


def test_a_variant_that_is_out_of_stock_does_not_stand_for_its_product():
    items = ITEMS.append_column("in_stock", pa.array([True, False, True, True, True, True]))
    assert items_of(broaden.fit(LOG, items=items, variants="handle").recommend("d", 1)) == ["shirt-s"]


def test_candidates_keep_their_best_scored_variant(shop):
    assert items_of(shop.rerank(SCORED)) == ["shirt-l", "new", "cap-blue"]
    assert items_of(shop.rerank(SCORED, where="size!=L")) == ["shirt-s", "cap-blue"]
    lists = broaden.rerank(SCORED, items=ITEMS, variants="handle", variety=0.1, reach=0.1)
    assert sorted(items_of(lists)) == ["cap-blue", "new", "shirt-l"]


def test_any_variant_is_a_hit(shop):
    later = pa.table({"user": ["d"], "item": ["shirt-l"]})
    assert broaden.audit(shop.recommend("d"), shop, later)["ndcg"] == 1
    with pytest.raises(broaden.InputError, match="two variants of one product"):
        broaden.audit(SCORED, shop, new_items=True)


def test_the_column_may_be_in_the_log_and_must_exist():
    log = LOG.append_column("Handle", pa.array([item.split("-")[0] for item in items_of(LOG)]))
    assert items_of(broaden.fit(log, variants="handle").recommend("d")) == ["shirt-m", "cap-red"]
    with pytest.raises(broaden.InputError, match="no column 'parent'"):
        broaden.fit(LOG, items=ITEMS, variants="parent")


@pytest.fixture(scope="module")
def rows():
    """300 products in three sizes, each size with its own colour, sale flag and stock."""
    rng = np.random.default_rng(0)
    return {
        f"p{product}-{size}": {
            "handle": f"p{product}",
            "title": f"Product {product} in {size}",
            "size": size,
            "colour": f"c{rng.integers(5)}",
            "sale": "yes" if rng.random() < 0.2 else "no",
            "stock": int(rng.random() < 0.8),
        }
        for product in range(300)
        for size in "SML"
    }


@pytest.fixture(scope="module")
def sized(rows):
    rng = np.random.default_rng(1)
    users = rng.integers(0, 400, 8000)
    products = (rng.zipf(1.3, 8000) + users % 6 * 50) % 300
    log = {"user": users, "item": [f"p{product}-{rng.choice(list('SMML'))}" for product in products]}
    items = pa.Table.from_pylist([{"item": item, **row} for item, row in rows.items()])
    return broaden.fit(log, "ease", items=items, variants="handle")


@pytest.fixture(scope="module", params=["where", "allow", "allow for each user", "candidates", "re-ranker"])
def in_own_size(request, sized, rows, tmp_path_factory):
    """A way to ask for everyone's ten in one size, and each user's size."""
    sizes = {user: "SML"[user % 3] if request.param not in ("where", "allow") else "L" for user in range(400)}
    skus = {size: [item for item in rows if item.endswith(size)] for size in "SML"}
    allow = {user: skus[size] for user, size in sizes.items()}
    scored = sized.recommend(n=200, allow=allow).select(["user", "item", "score"])
    path = tmp_path_factory.mktemp("reranker") / "r"
    broaden.fit_reranker(scored, sized.data, n=10).save(path)
    ways = {
        "where": partial(sized.recommend, where="size=L"),
        "allow": partial(sized.recommend, allow=skus["L"]),
        "allow for each user": partial(sized.recommend, allow=allow),
        "candidates": partial(sized.rerank, scored),
        "re-ranker": partial(broaden.load(path).rerank, scored),
    }
    return partial(ways[request.param], n=10), sizes


@pytest.mark.parametrize("dials", [{}, {"variety": 0.6, "reach": 0.6}])
def test_floors_and_caps_hold_for_the_variants_that_are_listed(in_own_size, rows, dials, caplog):
    ask, sizes = in_own_size
    for user, own in by_user(ask(floors={"sale=yes": 3}, caps={"colour": 3}, **dials)).items():
        listed = [rows[item] for item in own]
        assert len(listed) == 10 and {row["size"] for row in listed} == {sizes[user]}
        assert sum(row["sale"] == "yes" for row in listed) >= 3
        assert max(Counter(row["colour"] for row in listed).values()) <= 3
    assert not caplog.text


def test_shares_boosts_and_titles_go_by_the_variants_that_are_listed(in_own_size, rows, caplog):
    ask, _ = in_own_size
    assert (
        0.39
        <= np.mean([rows[item]["sale"] == "yes" for item in items_of(ask(shares={"sale=yes": 0.4}))])
        <= 0.42
    )
    for row in ask(boost={"colour=c1": 1000}, explain=True, titles=True).to_pylist():
        assert rows[row["item"]]["colour"] == "c1" and row["title"] == rows[row["item"]]["title"]
    assert not caplog.text


def test_no_dial_brings_in_a_variant_that_has_no_stock(in_own_size, rows):
    ask, _ = in_own_size
    plain, dialled = by_user(ask()), by_user(ask(variety=0.8, reach=0.8))
    brought = [item for user, own in dialled.items() for item in own if item not in plain[user]]
    assert len(brought) > 400 and all(rows[item]["stock"] for item in brought)


def test_of_a_user_s_allowed_variants_one_in_stock_is_listed(sized, rows):
    skus = [item for item in rows if not item.endswith("M")]
    listed = items_of(sized.recommend(n=10, allow=dict.fromkeys(range(400), skus)))
    assert listed == items_of(sized.recommend(n=10, allow=skus))
    for item in listed:
        assert rows[item]["stock"] or not any(rows[item[:-1] + size]["stock"] for size in "SL")


def test_a_user_s_own_rules_and_pins_choose_among_the_scored_variants(shop):
    assert items_of(shop.rerank(SCORED, allow={"d": ["shirt-m", "shirt-l", "cap-red"]})) == [
        "shirt-l",
        "cap-red",
    ]
    assert items_of(shop.rerank(SCORED, pin="cap-red")) == ["cap-red", "shirt-l", "new"]
    assert items_of(shop.rerank(SCORED, exclude={"d": ["shirt-s"]})) == ["new", "cap-blue"]

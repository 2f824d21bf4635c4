"""No dial lifts an item that has stopped selling, unless something says that it is on offer."""

import numpy as np
import pyarrow as pa
import pytest
from support.lists import by_user
from support.timed import GONE, with_guests, year

import broaden

DIALS = {"n": 5, "variety": 0.5, "reach": 0.8}


def lifted(model, lists=None):
    plain = by_user(model.recommend(n=5))
    lists = by_user(model.recommend(**DIALS) if lists is None else lists)
    return {item for user, own in lists.items() for item in own if item not in plain[user]}


@pytest.fixture(scope="module")
def shop():
    return broaden.fit(year(GONE), "ease", items={"item": range(210), "price": range(210)})


def test_what_has_stopped_is_found_and_never_lifted(shop, tmp_path):
    assert set(shop.data.items.plain(np.flatnonzero(shop.data.stopped))) >= GONE
    shop.save(tmp_path / "m")
    for model in shop, broaden.load(tmp_path / "m"):
        assert len(lifted(model)) > 100 and not lifted(model) & GONE
    assert not lifted(shop, shop.recommend(**DIALS, reach_method="popularity", method="clusdiv")) & GONE
    assert not lifted(shop, broaden.rerank(shop.recommend(n=150), year(GONE), **DIALS)) & GONE


def test_a_late_sale_to_a_guest_shows_that_an_item_is_on_offer(tmp_path):
    broaden.fit(with_guests(), "popular").save(tmp_path / "m")
    data = broaden.load(tmp_path / "m").data
    assert data.stopped[data.items.positions([5, 10, 15])].tolist() == [False, True, True]


def test_an_item_that_is_merely_rare_is_still_lifted():
    once = pa.table({"user": np.arange(50), "item": np.arange(200, 250), "time": np.full(50, 1.6e9)})
    model = broaden.fit(pa.concat_tables([year(()), once]).take(np.arange(0, 12_050, 7)), "ease")
    assert not model.data.stopped.any() and max(lifted(model)) >= 200


def test_old_films_that_fade_but_come_back_have_not_stopped():
    rng, count = np.random.default_rng(0), 30_000
    films = rng.choice(12_000, count, p=(chances := 1 / np.arange(30, 12_030)) / chances.sum())
    # Most of a film's takings follow its release, and the rest come at any later time.
    released = rng.random(12_000)[films]
    fresh = released + rng.exponential(0.08, count)
    times = np.where(rng.random(count) < 0.75, fresh, rng.uniform(released, 1))
    table = pa.table({"user": rng.integers(0, 3000, count), "item": films, "time": 1e9 + 6e8 * times})
    data = broaden.fit(table.filter(times < 1), "popular").data
    assert not data.stopped.any()


@pytest.mark.parametrize("in_stock", [None, 3])
def test_what_never_sold_is_lifted_only_if_it_is_in_stock_even_where_a_silence_tells_nothing(in_stock):
    items = {"item": range(260), "genre": [f"g{item % 9}" for item in range(260)], "stock": [in_stock] * 260}
    model = broaden.fit(year(()).take(np.arange(0, 12_000, 7)), "content-fill", items=pa.table(items))
    never_sold = set(range(260)) - set(year(())["item"].to_pylist()[::7])
    assert bool(lifted(model, model.recommend(n=5, reach=1)) & never_sold) == bool(in_stock)


@pytest.mark.parametrize(
    ("column", "yes", "no"), [("in_stock", True, False), ("Available", "yes", "no"), ("stock", 3, 0)]
)
def test_a_stock_column_decides(column, yes, no):
    items = {"item": range(200), column: [yes if item % 2 else no for item in range(200)]}
    found = lifted(broaden.fit(year(GONE), "ease", items=items))
    assert found & GONE and all(item % 2 for item in found)


@pytest.mark.parametrize("reach", [0, 0.5])
def test_a_rule_lifts_neither_what_has_stopped_nor_old_stock_that_never_sold(shop, reach):
    lists = shop.recommend(n=5, reach=reach, floors={"price>149": 2})
    assert not lifted(shop, lists) & (GONE | set(range(200, 210)))
    assert all(sum(item > 149 for item in own) >= 2 for own in by_user(lists).values())


def test_a_rule_for_new_arrivals_or_a_clearance_lifts_them_all():
    late = pa.table(
        {"user": np.arange(50), "item": np.full(50, 200), "time": 1.6e9 + np.arange(315, 365) * 86400}
    )
    model = broaden.fit(
        pa.concat_tables([year(GONE), late]), "ease", items={"item": range(203), "price": range(203)}
    )
    assert set(by_user(model.recommend(399, n=5, floors={"price>199": 3}))[399]) >= {200, 201, 202}
    assert set(by_user(model.recommend(399, n=5, floors={"price=190|195": 2}))[399]) >= {190, 195}


@pytest.mark.parametrize("dials", [{"variety": 0.6}, {"reach": 0.8}, {"variety": 0.6, "method": "cover"}])
def test_an_unsold_item_of_the_plain_list_does_not_rise_within_it(shop, dials):
    given = shop.recommend(range(100), n=50)
    items = np.where(given["rank"].to_numpy() == 8, 205, given["item"].to_numpy())
    lists = by_user(shop.rerank(given.set_column(1, "item", [items]), n=10, **dials))
    assert not any(205 in own[:7] for own in lists.values())

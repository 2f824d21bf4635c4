"""Rules for each user, boosts, floors, shares and reach among providers, alone and together."""

import pickle
from collections import Counter
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.lists import by_user, candidates, items_of

import broaden
from broaden import metrics
from broaden.variety import METHODS

SIX = candidates([6.0, 5, 4, 3, 2, 1])
ITEMS = pa.table({"item": range(6), "brand": list("aaabbc"), "tags": ["x", "x", "", "y", "y|z", "z"]})


def number(item):
    return int(item[1:])


def rerank(**rules):
    return items_of(broaden.rerank(SIX, items=ITEMS, **rules))


@pytest.mark.parametrize(
    "form",
    [
        lambda pairs, path: {user: [item for own, item in pairs if own == user] for user, _ in pairs},
        lambda pairs, path: pa.Table.from_pylist([{"sku": item, "CustomerID": user} for user, item in pairs]),
        lambda pairs, path: [{"user": user, "item": item} for user, item in pairs],
        lambda pairs, path: pairs,
        lambda pairs, path: set(pairs),
        lambda pairs, path: np.array(pairs),
        lambda pairs, path: pd.DataFrame(pairs).groupby(0)[1].apply(list),
        lambda pairs, path: path.write_text("".join(f"{u},{i}\n" for u, i in pairs)) and path,
    ],
)
def test_each_user_has_their_own_exclusions_and_allowances(model, form, tmp_path):
    plain = by_user(model.recommend(["u1", "u2", "u3"], n=5))
    pairs = [("u1", plain["u1"][0]), ("u2", plain["u2"][1]), ("u1", "i205"), ("u2", "unheard of")]
    rule = form(pairs, tmp_path / "rule.csv")
    without = by_user(model.recommend(["u1", "u2", "u3"], n=4, exclude=rule))
    assert without == {"u1": plain["u1"][1:], "u2": plain["u2"][:1] + plain["u2"][2:], "u3": plain["u3"][:4]}
    only = by_user(model.recommend(["u1", "u2", "u3"], n=4, allow=rule))
    assert only == {"u1": [plain["u1"][0], "i205"], "u2": [plain["u2"][1]], "u3": plain["u3"][:4]}


def test_a_user_allowed_nothing_gets_nothing_and_no_pin():
    assert rerank(allow={"u": []}, pin=1) == [] and rerank(exclude={"u": 1}, pin=1, n=2) == [0, 2]


def test_a_boost_lifts_and_buries():
    assert rerank(n=3, boost={"brand=c": 9}) == [5, 0, 1]
    assert rerank(n=3, boost={"brand=a": -9, "tags=z": 0.7}) == [4, 3, 5]


def test_a_boost_finds_its_items_however_low_they_score():
    items = pa.table({"item": range(3000), "margin": np.arange(3000) // 2998, "new": np.arange(3000) % 2})
    scored = candidates(-np.arange(3000.0))
    lists = broaden.rerank(scored, items=items, n=3, boost={"margin>0": 1e3, "new=1": 1}, explain=True)
    assert items_of(lists) == [2999, 2998, 1] and lists["source"].to_pylist()[:2] == ["boost"] * 2


def test_a_floor_takes_the_last_slots_and_is_named(caplog):
    lists = broaden.rerank(SIX, items=ITEMS, n=3, floors={"tags=z": 1}, explain=True)
    assert items_of(lists) == [0, 1, 4] and lists["source"].to_pylist() == ["ranking", "ranking", "floor"]
    assert rerank(n=2, floors={"tags=x": 1, "tags=y": 1, "tags=z": 1}) == [0, 4]
    assert rerank(n=3, floors={"tags=z": 2}, caps={"brand": 1}) == [0, 5, 4]
    assert not caplog.text


def test_pins_and_caps_come_before_floors_and_earlier_floors_before_later(caplog):
    assert rerank(n=2, pin=2, floors={"brand=c": 1, "brand=b": 1}) == [2, 5]
    assert "the floor 'brand=b' is not met in 1 list(s)" in caplog.text
    assert rerank(n=3, floors={"brand=b": 2}, caps={"brand": 1}) == [0, 3, 5]
    assert rerank(n=2, floors={"brand=none": 1}, boost={"brand=nil": 1}, pin=0, exclude=0) == [1, 2]
    for note in ("floor 'brand=none' cannot be met", "boost 'brand=nil' matches no", "pin 0 is filtered"):
        assert note in caplog.text


def test_a_floor_is_met_from_the_fallback_where_nothing_scores(model):
    lists = model.recommend("u1", n=3, floors={"title=Action story 205": 1}, explain=True).to_pylist()
    assert (lists[-1]["item"], lists[-1]["source"], lists[-1]["fallback"]) == ("i205", "floor", True)


def share_of(lists, condition):
    return np.mean([condition(number(item)) for item in items_of(lists)])


@pytest.mark.parametrize("dials", [{}, {"variety": 0.6, "reach": 0.4}])
def test_shares_land_on_their_marks_and_one_request_agrees(model, dials, tmp_path):
    rules = {"n": 10, "shares": {"brand=brand1": 0.3, "price>15": 0.25, "genres=Comedy": 0.01}, **dials}
    lists = model.recommend(**rules)
    assert 0.29 <= share_of(lists, lambda i: i % 8 == 1) <= 0.32
    assert 0.24 <= share_of(lists, lambda i: i % 13 > 10) <= 0.27
    model.save(tmp_path / "m")
    assert items_of(broaden.load(tmp_path / "m").recommend("u7", **rules)) == by_user(lists)["u7"]


def test_a_share_is_spent_where_it_costs_least_and_only_if_lacking(model, caplog):
    lists = by_user(model.recommend(n=10, shares={"genres=Comedy": 0.25}))
    counts = [sum(number(item) % 5 == 1 for item in own) for own in lists.values()]
    assert min(counts) == 0 and max(counts) > 6
    assert model.recommend(shares={"genres=Comedy": 0.05}).equals(model.recommend())
    model.recommend(shares={"title=Action story 205": 0.5})
    assert "the share 'title=Action story 205' comes to about 5.0%" in caplog.text


def test_a_saved_reranker_solves_shares_and_providers_on_the_sample_that_it_keeps(
    model, planted_items, tmp_path
):
    scored = model.recommend(n=100)
    broaden.fit_reranker(scored, items=planted_items, n=10).save(tmp_path / "r")
    reranker, rules = (
        broaden.load(tmp_path / "r"),
        {"shares": {"brand=brand1": 0.3}, "reach": 0.3, "reach_by": "price"},
    )
    lists = reranker.rerank(scored, **rules)
    assert 0.29 <= share_of(lists, lambda i: i % 8 == 1) <= 0.32
    assert items_of(reranker.rerank(scored.slice(0, 100), **rules)) == items_of(lists)[:10]
    assert lists.equals(broaden.rerank(scored, items=planted_items, n=10, **rules))


def test_reach_by_evens_out_providers_more_than_reach_does(planted, planted_items):
    sellers = [f"s{min(item, 30) if item % 2 else item // 100}" for item in range(210)]
    model = broaden.fit(planted, "ease", items=planted_items.append_column("seller", pa.array(sellers)))

    def evenness(**dials):
        shown = Counter(sellers[number(item)] for item in items_of(model.recommend(n=10, **dials)))
        return metrics.evenness(np.array([shown[seller] for seller in set(sellers)]))

    assert evenness(reach=0.4, reach_by="seller") > 1.3 * max(evenness(), evenness(reach=0.4))
    with pytest.raises(broaden.InputError, match="no column 'vendor'"):
        model.recommend(reach_by="vendor")


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    method=st.sampled_from(sorted(METHODS)),
    variety=st.sampled_from([0, 0.3, 1]),
    reach=st.sampled_from([0, 0.5]),
    floors=st.tuples(st.integers(0, 3), st.integers(0, 2)),
    boost=st.sampled_from([-3, 0, 5]),
    share=st.sampled_from([0, 0.4]),
    cap=st.integers(2, 6),
    seed=st.integers(0, 99),
)
def test_all_rules_hold_together_on_every_page(
    model, method, variety, reach, floors, boost, share, cap, seed
):
    users, rng = ["u1", "u2", "u3", "new"], np.random.default_rng(seed)
    excluded, allowed = (
        {user: {f"i{i}" for i in rng.choice(210, size)} for user in users[1:]} for size in (20, 600)
    )
    rules = {
        "n": 8, "method": method, "variety": variety, "reach": reach, "reach_by": "brand",
        "exclude": excluded, "allow": allowed, "where": "price<17", "caps": {"brand": cap},
        "floors": {"genres=Horror": floors[0], "price<7": floors[1]}, "boost": {"genres=Drama": boost},
        "shares": {"genres=Action": share}, "pin": "i205",
    }  # fmt: skip
    pages = [by_user(model.recommend(users, page=page, **rules)) for page in (1, 2)]
    for user in users:
        both = pages[0][user] + pages[1][user]
        assert len(set(both)) == 16 and not set(both) & excluded.get(user, set())
        assert set(both) <= allowed.get(user, set(both)) and all(number(item) % 13 < 12 for item in both)
        assert "i205" not in both[1:]
        for page in pages:
            own = list(map(number, page[user]))
            assert max(Counter(item % 8 for item in own).values()) <= cap
            assert (
                sum(item % 5 == 3 for item in own) >= floors[0]
                and sum(item % 13 < 2 for item in own) >= floors[1]
            )
    assert items_of(model.recommend("u2", **rules)) == pages[0]["u2"]


def test_lists_can_carry_titles(model):
    row = model.recommend("u1", n=1, titles=True).to_pylist()[0]
    assert row["title"].endswith(f"story {number(row['item'])}")
    assert model.rerank(candidates([1.0]), titles=True)["title"].to_pylist() == [None]


def test_mistaken_rules_are_named(model):
    for rules, message in [
        ({"floors": {"price<9": 1.5}}, "floor 'price<9' must be a whole number"),
        ({"shares": {"price<9": 20}}, "share 'price<9' must be a number from 0 to 1"),
        ({"boost": ["price<9"]}, "boost must be like"),
        ({"boost": {"price": 1}}, "a condition looks like"),
        ({"reach_by": "brand", "reach_method": "popularity"}, "belongs to reach_method 'exposure'"),
    ]:
        with pytest.raises(broaden.InputError, match=message):
            model.recommend("u1", **rules)
    with pytest.raises(broaden.InputError, match="similar takes no shares and no rule for each user"):
        model.similar("i1", exclude={"u1": ["i2"]})


@pytest.mark.parametrize("floors", [{"kind=gift": 2}, {"kind=gift": 1, "kind=gift|card": 2}])
@pytest.mark.parametrize("own_vectors", [False, True])
def test_variety_chooses_the_items_that_a_floor_brings_in(floors, own_vectors):
    vectors = np.eye(40, dtype=np.float32)
    vectors[31], vectors[32] = vectors[30], vectors[0]
    items = pa.table({"item": range(40), "kind": ["plain"] * 30 + ["gift"] * 10})
    scored, alike = candidates(-np.arange(40.0)), pa.array(list(vectors))
    if own_vectors:
        scored = scored.append_column("vector", alike)
    else:
        items = items.append_column("vector", alike)
    rules = {"items": items, "n": 5, "floors": floors, "method": "max-sum"}
    assert items_of(broaden.rerank(scored, **rules)) == [0, 1, 2, 30, 31]
    assert items_of(broaden.rerank(scored, variety=0.4, **rules)) == [0, 1, 2, 30, 33]


@pytest.mark.parametrize("dials", [{}, {"reach": 0.01}])
@pytest.mark.parametrize(
    "rule", [{"floors": {"kind=gift": 2}}, {"boost": {"kind=gift": 99}}, {"shares": {"kind=gift": 0.49}}]
)
def test_a_rule_passes_over_items_that_are_out_of_stock(rule, dials):
    stock = [1] * 200 + [0] * 98 + [1] * 2
    items = pa.table({"item": range(300), "kind": ["plain"] * 200 + ["gift"] * 100, "stock": stock})
    scored = candidates(-np.arange(300.0))
    assert set(items_of(broaden.rerank(scored, items=items, n=4, **rule, **dials))) == {0, 1, 298, 299}
    sold_out = items.set_column(2, "stock", pa.array([1] * 200 + [0] * 100))
    assert items_of(broaden.rerank(scored, items=sold_out, n=4, **rule, **dials)) == [0, 1, 2, 3]


@pytest.mark.parametrize("is_dense", [False, True])
def test_a_floor_brings_in_its_best_scored_items_however_deep_they_lie(model, is_dense):
    scored = model.recommend(n=210, fallback=False)
    make = model.recommend if is_dense else partial(model.rerank, scored)
    lists = by_user(make(n=4, pool=5, floors={"brand=brand1": 2}))
    for user, order in by_user(scored).items():
        wanted = [item for item in order if number(item) % 8 == 1][:2]
        wanted += [item for item in order if item not in wanted][:2]
        assert lists[user] == [item for item in order if item in wanted]


def test_a_rule_that_the_caller_changes_is_read_again(model):
    floors = {"genres=Horror": 1}
    first = model.recommend("u1", n=4, floors=floors)
    floors["genres=Horror"] = 4
    assert all(number(item) % 5 == 3 for item in items_of(model.recommend("u1", n=4, floors=floors)))
    assert pickle.loads(pickle.dumps(model)).recommend("u1", n=4, floors={"genres=Horror": 1}).equals(first)


@pytest.mark.parametrize("header", ["user,item", "item,reason"])
def test_an_empty_table_excludes_nothing(model, header, tmp_path):
    (tmp_path / "none.csv").write_text(header + "\n")
    assert model.recommend("u1", exclude=tmp_path / "none.csv").equals(model.recommend("u1"))


@pytest.mark.parametrize(
    ("rules", "note"),
    [
        ({"exclude": {1: ["i2"]}}, "exclude names none of these users; its first is 1"),
        ({"exclude": {"u1": [2]}}, "exclude names no known item; its first is 2"),
        ({"allow": {1: ["i2"]}}, "allow has no row for 2 user(s)"),
        ({"pin": ["i201", "i209"], "caps": {"brand": 1}}, "the caps do not let all the pins"),
        ({"reach_by": "brand"}, "reach_by does nothing while reach is 0"),
        ({"shares": {"price<9": 0.7, "price>=9": 0.7}}, "the share 'price>=9' comes to about"),
    ],
)
def test_a_rule_that_misses_says_so(model, rules, note, caplog):
    model.recommend(["u1", "u2"], n=5, **rules)
    assert [note in record.message for record in caplog.records if record.levelname == "WARNING"] == [True]


def test_a_batch_that_misses_a_share_says_so(model, caplog):
    model.recommend(shares={"brand=brand1": 0.3})
    assert not caplog.text
    model.recommend(shares={"brand=brand1": 0.3}, exclude=[f"i{item}" for item in range(1, 210, 8)])
    assert "the share 'brand=brand1' has 0.0% of these lists' slots, not 30.0%" in caplog.text


def test_a_user_is_shown_a_variant_that_they_are_allowed():
    skus = [f"p{product}-{size}" for product in range(6) for size in "SML"]
    items = {"sku": skus, "Handle": [sku[:2] for sku in skus], "size": [sku[-1] for sku in skus]}
    log = {"user": [1, 2, *[3] * 6], "item": ["p0-S", "p0-S", *skus[::3]]}
    model = broaden.fit(log, "ease", items=items, variants="Handle")
    allow = {1: ["p1-L", "p2-M", "p3-L", "p3-S"], 2: ["p1-M"]}
    lists = by_user(model.recommend([1, 2], allow=allow))
    assert (sorted(lists[1]), lists[2]) == (["p1-L", "p2-M", "p3-S"], ["p1-M"])
    assert sorted(items_of(model.recommend(1, allow=allow, where="size=L"))) == ["p1-L", "p3-L"]

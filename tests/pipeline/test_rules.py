import numpy as np
import pyarrow as pa
import pytest
from support.lists import by_user, candidates, items_of

import broaden

SIX = candidates([6.0, 5, 4, 3, 2, 1])
ITEMS = pa.table({"item": range(6), "brand": list("aaabbb"), "tags": ["x|y", "x", "y", None, "z", "x"]})


def test_a_short_pool_gives_a_short_list():
    assert items_of(broaden.rerank(SIX, n=5, allow=[4, 1, 99])) == [1, 4]
    assert items_of(broaden.rerank(SIX, n=2, exclude=5)) == [0, 1]
    assert items_of(broaden.rerank(SIX, allow=[])) == []
    assert items_of(broaden.rerank(SIX, min_score=4)) == [0, 1, 2]


def test_ids_may_come_as_a_table_or_an_iterator(model):
    assert items_of(broaden.rerank(SIX, n=2, exclude=pa.table({"item": [0, 2]}))) == [1, 3]
    assert items_of(broaden.rerank(SIX, n=2, pin=iter([4]), allow=iter([4, 5]))) == [4, 5]
    for users in (iter(["u1", "nobody"]), pa.table({"user": ["u1", "nobody"]})):
        assert list(by_user(model.recommend(users, 1))) == ["u1", "nobody"]


def test_bound_means_random_only_without_a_dial(model):
    assert (model.settings(bound=50).method, model.settings(bound=50, variety=0.5).method) == (
        "random",
        "max-sum",
    )


def test_caps_can_leave_a_list_short_and_say_so(caplog):
    assert items_of(broaden.rerank(SIX, items=ITEMS, n=4, caps={"brand": 1})) == [0, 3]
    assert "the caps left 1 list(s) short of 4 items" in caplog.text


def test_caps_count_every_label_and_column():
    assert items_of(broaden.rerank(SIX, items=ITEMS, caps={"tags": 1})) == [0, 3, 4]
    assert items_of(broaden.rerank(SIX, items=ITEMS, caps={"tags": 2, "brand": 2})) == [0, 1, 3, 4]


@pytest.mark.parametrize(
    "dials", [{}, {"variety": 0.5}, {"variety": 0.5, "method": "greedy"}, {"reach": 0.5}]
)
def test_caps_look_past_a_pool_that_they_use_up(dials):
    items = pa.table({"item": range(3000), "genre": ["common"] * 2998 + ["rare", "rarer"]})
    lists = broaden.rerank(
        candidates(-np.arange(3000.0)), items=items, n=3, caps={"genre": 1}, pool=50, **dials
    )
    assert items_of(lists)[1:] == [2998, 2999]


def test_pins_come_first_once_and_obey_the_other_rules():
    lists = broaden.rerank(SIX, n=4, pin=[4, "new", 4, 2], exclude=[2], explain=True)
    assert items_of(lists) == ["4", "new", "0", "1"]
    assert lists["source"].to_pylist() == ["pin", "pin", "ranking", "ranking"]
    assert lists["score"].to_pylist()[0] == 2 and np.isfinite(lists["score"].to_numpy()).all()
    assert items_of(broaden.rerank(SIX, items=ITEMS, n=3, pin=[1], caps={"brand": 1})) == [1, 3]
    assert [items_of(broaden.rerank(SIX, n=2, pin=[5, 4, 3], page=p)) for p in (1, 2, 4)] == [
        [5, 4],
        [3, 0],
        [],
    ]


def test_a_seen_pin_is_skipped(model, planted):
    seen = by_user(planted)
    for user, own in by_user(model.recommend(n=3, pin="i1", variety=0.3)).items():
        assert len(own) == 3 and ("i1" not in own if "i1" in seen[user] else own[0] == "i1")


def test_plain_pages_continue_the_ranking(model):
    whole, third = model.recommend("u3", 15), model.recommend("u3", 5, page=3)
    assert third.equals(whole.slice(10))


def test_a_floor_stops_the_fallback_and_the_dials(model):
    lists = model.recommend(min_score=0.05, variety=1, reach=1)
    assert 0 < len(lists) < 300 * 20 and min(lists["score"].to_pylist()) >= np.float32(0.05)


def test_a_faded_item_sinks():
    assert items_of(broaden.rerank(SIX, n=3, fade={0: 0.7})) == [1, 0, 2]
    assert items_of(broaden.rerank(SIX, n=3, fade={0: 9})) == [1, 2, 3]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n": 0}, "n must be a whole number from 1"),
        ({"n": 2.5}, "n must be a whole number"),
        ({"variety": 1.5}, "variety must be a number from 0 to 1"),
        ({"reach": float("nan")}, "reach must be a number"),
        ({"variety": "0.5"}, "variety must be a number"),
        ({"page": 10**6}, "page must be a whole number from 1 to 1,000"),
        ({"method": "best"}, "choose from max-sum, mmr"),
        ({"reach_method": "x"}, "choose from exposure, popularity"),
        ({"varity": 1}, "unknown setting 'varity'"),
        ({"method": "mmr", "cluster_cap": 2}, "belongs to method 'clusdiv'"),
        ({"caps": {"colour": 1}}, "no column 'colour'"),
        ({"caps": {"brand": -1}}, "the cap 'brand' must be"),
        ({"allow": np.ones(210, bool)}, "not true and false"),
        ({"where": np.ones(210, bool)}, "where must be like"),
        ({"repeats": "false"}, "repeats must be like True or False"),
        ({"pin": "nothing"}, "cannot pin 'nothing'"),
    ],
)
def test_a_bad_setting_is_named(model, settings, message):
    with pytest.raises(broaden.InputError, match=message):
        model.recommend("u1", **settings)


def test_a_rule_that_its_caller_changes_between_calls_is_read_afresh(model):
    excluded = []
    first = model.recommend("u1", n=3, exclude=excluded)["item"].to_pylist()
    excluded.append(first[0])
    assert model.recommend("u1", n=3, exclude=excluded)["item"].to_pylist()[:2] == first[1:]
    assert model.recommend("u1", n=3, exclude=[])["item"].to_pylist() == first

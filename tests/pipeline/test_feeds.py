"""`after` and `spacing`."""

from collections import Counter
from functools import partial
from itertools import product

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.lists import by_user, candidates, items_of

import broaden
from broaden.variety import METHODS

USERS = [f"u{user}" for user in range(12)]
SIX = candidates([6.0, 5, 4, 3, 2, 1])
ITEMS = pa.table({"item": range(6), "brand": list("aaabbb")})


def number(item):
    return int(item[1:])


def closest(labels):
    """Return the least distance between two places with the same label."""
    return min((b - a for b, one in enumerate(labels) for a in range(b) if labels[a] == one), default=99)


@pytest.mark.parametrize("method", [None, *METHODS])
@settings(max_examples=4, deadline=None, derandomize=True)
@given(
    n=st.integers(2, 13), distance=st.integers(2, 5), reach=st.sampled_from([0, 0.4]), rule=st.integers(0, 3)
)
def test_a_feed_keeps_its_rules_across_pages(model, method, n, distance, reach, rule):
    rules = [{}, {"caps": {"genres": 4}}, {"floors": {"price<7": 2}}, {"shares": {"genres=Drama": 0.4}}][rule]
    options = {"method": method, "variety": 0.5 if method else 0, "reach": reach, "pin": "i208", **rules}
    options |= {"n": 6 if rule == 3 else n, "spacing": {"brand": distance}}
    shown = model.recommend(USERS, **options)
    for page in (2, 3):
        more = model.recommend(USERS, after=shown, **options)
        assert more.equals(model.recommend(USERS, page=page, **options))
        alone = model.recommend("u3", after=by_user(shown)["u3"], **options)
        assert items_of(alone) == by_user(more)["u3"]
        for own in by_user(more).values():
            assert rule != 1 or max(Counter(number(item) % 5 for item in own).values()) <= 4
            assert rule != 2 or sum(number(item) % 13 < 2 for item in own) >= 2
        shown = pa.concat_tables([shown, more])
    for own in by_user(shown).values():
        assert len(set(own)) == len(own) == 3 * options["n"] and own[0] == "i208"
        assert closest([number(item) % 8 for item in own]) >= distance
    assert Counter(shown["rank"].to_pylist()) == dict.fromkeys(range(1, 3 * options["n"] + 1), len(USERS))


def test_spacing_gives_way_as_little_as_it_can_and_says_so(caplog):
    assert items_of(broaden.rerank(SIX, items=ITEMS, spacing={"brand": 2})) == [0, 3, 1, 4, 2, 5]
    assert "gave way" not in caplog.text
    assert items_of(broaden.rerank(SIX, items=ITEMS, spacing={"brand": 4})) == [0, 3, 1, 4, 2, 5]
    assert "the spacing gave way in 1 list(s)" in caplog.text


def test_spacing_looks_as_deep_as_it_must():
    items = pa.table({"item": range(3000), "brand": ["a"] * 2998 + ["b", "c"]})
    lists = broaden.rerank(candidates(-np.arange(3000.0)), items=items, n=4, spacing={"brand": 3})
    assert items_of(lists) == [0, 2998, 2999, 1]


def test_a_floor_moves_up_only_as_far_as_its_spacing_needs():
    items = pa.table({"item": range(12), "brand": [*"abcdefghi", "z", "z", "z"]})
    scores, rules = candidates(-np.arange(12.0)), {"items": items, "n": 6, "spacing": {"brand": 3}}
    assert items_of(broaden.rerank(scores, floors={"brand=z": 2}, **rules)) == [0, 1, 9, 2, 3, 10]
    assert {9, 10, 11} < set(items_of(broaden.rerank(scores, floors={"brand=z": 3}, **rules)))


def test_caps_count_within_a_call_and_pins_come_before_spacing():
    assert items_of(broaden.rerank(SIX, items=ITEMS, caps={"brand": 1}, after=[0, 3])) == [1, 4]
    assert items_of(broaden.rerank(SIX, items=ITEMS, n=3, spacing={"brand": 2}, pin=[2], after=[0])) == [
        2,
        3,
        1,
    ]


def test_after_takes_ids_a_mapping_or_a_table_in_any_order(model):
    options = {"n": 5, "variety": 0.6}
    first, second = (model.recommend(USERS, page=page, **options) for page in (1, 2))
    for after in first.take(np.arange(len(first))[::-1]), first.to_pandas(), by_user(first):
        assert model.recommend(USERS, after=after, **options).equals(second)
    own = by_user(first)["u1"]
    assert model.recommend("u1", after=["gone", *own, "new"], **options).equals(second.slice(5, 5))
    assert model.recommend(USERS, after=[], **options).equals(first)
    assert by_user(model.recommend(USERS, after={"u1": own}, **options))["u2"] == by_user(first)["u2"]


def test_a_visitors_own_table_continues_their_feed_and_a_like_leaves_it_whole(model):
    first = model.recommend(history=["i1", "i6"], n=5, variety=0.4)
    more = model.recommend(history=["i1", "i6", items_of(first)[2]], n=300, variety=0.4, after=first)
    assert more["rank"][0].as_py() == 6
    assert sorted(items_of(first) + items_of(more)) == sorted(
        items_of(model.recommend(history=["i1", "i6"], n=300))
    )


def test_similar_goes_on_and_leaves_out_what_a_user_has(model, planted):
    first = model.similar(["i1", "i2"], n=5, variety=0.5)
    assert model.similar(["i1", "i2"], n=5, variety=0.5, after=first).equals(
        model.similar(["i1", "i2"], n=5, variety=0.5, page=2)
    )
    had, plain = set(by_user(planted)["u1"]), items_of(model.similar("i1", n=200))
    assert had & set(plain[:40])
    assert items_of(model.similar("i1", n=40, user="u1")) == [item for item in plain if item not in had][:40]
    assert items_of(model.similar("i1", n=40, user="nobody")) == plain[:40]


def test_any_shelf_goes_on_from_any_other_shelfs_table_or_file(model, tmp_path):
    shelves = [
        partial(model.recommend, "u1"),
        partial(model.recommend, history=["i1"]),
        partial(model.similar, "i1"),
        partial(model.similar, "i6", user="u1"),
    ]
    for above, below in product(shelves, repeat=2):
        (first := above(n=5)).to_pandas().to_csv(tmp_path / "first.csv", index=False)
        expected = below(n=5, after=items_of(first))
        assert expected["rank"][0].as_py() == 6
        assert all(below(n=5, after=shown).equals(expected) for shown in (first, tmp_path / "first.csv"))
    with pytest.raises(broaden.InputError, match="several lists"):
        model.recommend("u1", after=model.similar(["i1", "i2"]))


def test_a_table_from_similar_is_just_its_items_to_the_other_rules(model):
    alike = model.similar(["i1", "i2"], n=30)
    for rule in ("allow", "exclude"):
        assert model.recommend("u1", **{rule: alike}).equals(model.recommend("u1", **{rule: items_of(alike)}))


@pytest.mark.parametrize("method", ["cover", "max-sum", "mmr", "dpp", "greedy", "topic", "profile"])
def test_a_page_does_not_open_with_the_twin_of_the_last_item(method):
    vectors = np.repeat(np.eye(30), 2, axis=0) + np.random.default_rng(0).normal(0, 0.01, (60, 30))
    scores, options = -np.arange(60.0), {"n": 4, "method": method, "variety": 0.9}
    more = broaden.diversify(scores, vectors, after=vectors[:1], **options)
    assert more[0] > 1
    table = candidates(scores).append_column("vector", pa.array(vectors.tolist()))
    assert items_of(broaden.rerank(table, after=[0], **options)) == more.tolist()


@pytest.mark.parametrize("method", ["cover", "mmr", "random"])
@pytest.mark.parametrize("variety", [0, 0.5])
def test_diversify_spaces_groups_across_pages(method, variety):
    rng = np.random.default_rng(1)
    scores, vectors, groups = -np.arange(60.0), rng.normal(size=(60, 8)), np.arange(60) // 6
    shown, options = [], {"n": 7, "method": method, "variety": variety, "groups": groups, "spacing": 3}
    for _ in range(4):
        shown += broaden.diversify(scores, vectors, after=vectors[shown], **options).tolist()
    assert len(set(shown)) == 28 and closest(groups[shown].tolist()) >= 3
    batch = broaden.diversify(
        [scores, scores], vectors, after=[vectors[shown[:7]], vectors[shown[:14]]], **options
    )
    assert batch.ravel().tolist() == shown[7:21]
    assert len(broaden.diversify(scores, vectors, after=vectors, **options)) == 0


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"after": [0, 1]}, "after must be vectors"),
        ({"after": [[np.nan, 0]]}, "after must be finite"),
        ({"spacing": 2}, "spacing needs groups"),
        ({"spacing": 0, "groups": "ab"}, "spacing must be"),
    ],
)
def test_diversify_refuses(options, cause):
    with pytest.raises(broaden.InputError, match=cause):
        broaden.diversify([2, 1], [[1, 0], [0, 1]], **options)

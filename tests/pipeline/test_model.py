import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support.lists import by_user, items_of

import broaden
from broaden.io.demo import demo_tables
from broaden.similarity import space

TINY = pa.table({"user": list("aabbbcd"), "item": list("xyxyzxw")})


def test_plain_lists_are_the_unseen_items_by_falling_score(model):
    scores = model.predictor.score(model.data.histories).matrix(210)
    seen = model.data.histories.preferences().with_values(np.ones_like(model.data.histories.weights)).dense()
    expected = np.argsort(-np.where(seen > 0, -np.inf, scores), kind="stable")[:, :5]
    lists = model.recommend(n=5)
    assert lists.column_names == ["user", "item", "rank", "score", "fallback"]
    assert items_of(lists) == model.data.items.plain(expected.ravel())
    assert lists["rank"].to_pylist() == [1, 2, 3, 4, 5] * 300
    assert lists["score"].to_pylist() == np.take_along_axis(scores, expected, 1).ravel().tolist()


@pytest.mark.parametrize("dials", [{}, {"variety": 1, "reach": 1}])
def test_there_is_no_padding_however_long_a_list_is_asked_for(dials):
    assert sorted(items_of(broaden.fit(TINY).recommend("a", 10**12, **dials))) == ["w", "z"]


def test_a_user_with_no_neighbours_is_topped_up_and_marked():
    lists = broaden.fit(TINY).recommend("d", 3).to_pydict()
    assert lists["item"] == ["x", "y", "z"] and all(lists["fallback"]) and np.isfinite(lists["score"]).all()
    assert items_of(broaden.fit(TINY).recommend("d", 3, fallback=False)) == []


@pytest.mark.parametrize("predictor", ["popular", "svd", None])
def test_an_unknown_user_gets_the_marked_fallback(planted, predictor, caplog):
    lists = broaden.fit(planted, predictor).recommend(["nobody", "u1", "u1"], 3)
    assert by_user(lists, "fallback") == {"nobody": [True] * 3, "u1": [False] * 3}
    assert "unknown user(s) get the fallback list: 'nobody'" in caplog.text


def test_an_integer_and_its_text_are_one_user():
    model = broaden.fit(pa.table({"user": [1, 1, 2, 2, 2], "item": [5, 6, 5, 6, 7]}))
    for asked in (1, "1", [1.0], np.array([1]), pa.array(["1"])):
        assert model.recommend(asked).select(["user", "item"]).to_pylist() == [{"user": 1, "item": 7}]
    assert len(model.recommend([])) == 0


def test_a_history_needs_no_refit(model, planted):
    own = [row for row in planted.to_pylist() if row["user"] == "u7"]
    as_visitor = model.recommend(history={row["item"]: row["rating"] for row in own}, variety=0.4, reach=0.3)
    assert items_of(as_visitor) == items_of(model.recommend("u7", variety=0.4, reach=0.3))
    assert sum(int(item[1:]) % 5 == 2 for item in items_of(model.recommend(history=["i2"], n=5))) >= 4
    first = items_of(model.recommend("u7", 1))
    assert first[0] not in items_of(model.recommend("u7", history=first))


def test_repeats_bring_back_what_was_liked_and_never_what_was_not(planted):
    lists = by_user(broaden.fit(planted, repeats=True).recommend(n=100))
    shown = {(user, item) for user, own in lists.items() for item in own}
    ratings = {row["rating"] for row in planted.to_pylist() if (row["user"], row["item"]) in shown}
    assert 5 in ratings and 1 not in ratings


def test_without_times_reach_and_not_variety_lifts_items_that_only_the_item_table_has(films):
    ratings, items = demo_tables()
    unrated, untimed = (
        set(items_of(items)) - set(items_of(ratings)),
        broaden.fit(ratings.drop("time"), items=items),
    )

    def showings(model, **dials):
        return sum(item in unrated for item in items_of(model.recommend(**dials)))

    assert showings(untimed, reach=0.6) > showings(untimed) >= showings(untimed, variety=0.8)
    assert showings(films, reach=0.6, variety=0.6) <= showings(films)


def test_each_kind_of_table_comes_back(planted):
    for kind, table in ((pd.DataFrame, planted.to_pandas()), (pl.DataFrame, pl.from_arrow(planted))):
        assert isinstance(broaden.fit(table, "popular").recommend("u1"), kind)


def test_explanations_name_own_liked_items_and_the_source(model, planted):
    liked = {row["item"] for row in planted.to_pylist() if row["user"] == "u4" and row["rating"] >= 3}
    plain = items_of(model.recommend("u4", 10))
    for row in model.recommend("u4", 10, variety=0.8, explain=True).to_pylist():
        assert row["source"] == ("ranking" if row["item"] in plain else "dial")
        assert set(row["because"]) <= liked and (row["because"] or row["source"] == "dial")
    assert model.recommend("nobody", 1, explain=True).select(["source", "because"]).to_pylist() == [
        {"source": "fallback", "because": []}
    ]


def test_similar_items_travel_the_same_road(model):
    plain, varied = (model.similar(["i2", "i3"], 5, variety=dial, exclude="i7") for dial in (0, 0.9))
    assert plain["like"].to_pylist() == ["i2"] * 5 + ["i3"] * 5
    assert not {"i2", "i7"} & set(items_of(plain)[:5]) and items_of(plain) != items_of(varied)
    assert sum(int(item[1:]) % 5 == 2 for item in items_of(plain)[:5]) >= 3
    with pytest.raises(broaden.InputError, match="there is no item 'x'"):
        model.similar("x")


def test_predict_pairs_users_with_items(model, planted):
    rater = broaden.fit(planted, "svd")
    ratings = rater.predict(["u1", "nobody", "u1"], ["i1", "i1", "nothing"])
    assert ratings.shape == (3,) and ((ratings >= 1) & (ratings <= 5)).all()
    assert rater.predict("u1", ["i1", "nothing"]).tolist() == ratings[[0, 2]].tolist()
    with pytest.raises(broaden.InputError, match="only ranks"):
        model.predict("u1", "i1")


def test_one_thread_or_two_give_the_same_file(planted, tmp_path, monkeypatch):
    for threads in "12":
        monkeypatch.setenv("BROADEN_THREADS", threads)
        broaden.fit(planted, seed=5).save(tmp_path / threads)
    assert (tmp_path / "1").read_bytes() == (tmp_path / "2").read_bytes()


def test_a_catalogue_too_large_for_a_table_gives_the_same_lists(model, planted, planted_items, monkeypatch):
    expected = by_user(model.recommend(variety=0.5))
    monkeypatch.setattr(space, "TABLE_LIMIT", 0)
    found = by_user(broaden.fit(planted, "ease", items=planted_items).recommend(variety=0.5))
    assert np.mean([found[user] == own for user, own in expected.items()]) > 0.95


def test_memory_does_not_grow_as_users_times_items():
    rng = np.random.default_rng(0)
    table = pa.table({"user": np.arange(60_000) // 2, "item": rng.integers(0, 4600, 60_000)})
    model = broaden.fit(table, "popular")
    model.recommend(0)
    tracemalloc.start()
    rows = len(model.recommend(n=5))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert rows == 150_000 and peak < 30_000 * 4600 * 4 / 8


def test_a_new_item_is_like_those_that_share_its_content(films):
    new = int(np.flatnonzero(films._fitted.calibration.popularity.get()[:-1] == 0)[0])
    similar = films.similar(films.data.items.plain([new]), 5)
    assert len(similar) == 5 and not any(similar["fallback"].to_pylist())

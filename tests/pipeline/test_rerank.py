import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pytest
from support.lists import by_user, candidates, items_of

import broaden
from broaden.pipeline import outside, sampling
from broaden.reranking import rerank_batches
from broaden.variety import METHODS

DIALS = {"n": 8, "variety": 0.4, "reach": 0.4}


@pytest.fixture(scope="module")
def scored(model):
    return model.recommend(n=60).select(["user", "item", "score"])


def test_dial_zero_keeps_scores_and_the_order_of_ties():
    table = pd.DataFrame(
        {"user": list("ababa"), "item": ["007", "x", "7", "y", "z"], "score": [1, -2, 3, -2, 1.0]}
    )
    lists = broaden.rerank(table)
    assert lists.to_numpy().tolist() == [
        ["a", "7", 1, 3], ["a", "007", 2, 1], ["a", "z", 3, 1], ["b", "x", 1, -2], ["b", "y", 2, -2],
    ]  # fmt: skip


def test_neither_scale_nor_the_order_of_users_matters(scored, planted):
    expected = by_user(broaden.rerank(scored, planted, **DIALS))
    rescaled = scored.set_column(2, "score", pa.array(scored["score"].to_numpy().astype(float) / 1024 - 8))
    assert by_user(broaden.rerank(rescaled, planted, **DIALS)) == expected
    assert by_user(broaden.rerank(scored.sort_by([("user", "descending")]), planted, **DIALS)) == expected
    assert expected != by_user(broaden.rerank(scored, n=8))


@pytest.mark.parametrize("source", ["history", "items", "vectors"])
def test_similarity_comes_from_whatever_is_given(scored, planted, planted_items, source):
    vectors = {f"i{item}": np.eye(5)[item % 5] for item in range(200)}
    given = {source: {"history": planted, "items": planted_items, "vectors": vectors}[source]}

    def groups(variety):
        lists = by_user(broaden.rerank(scored, n=5, variety=variety, **given))
        return np.mean([len({int(item[1:]) % 5 for item in own}) for own in lists.values()])

    assert groups(0.8) > groups(0) + 0.5


def test_variety_with_nothing_to_compare_by_is_refused(scored):
    with pytest.raises(broaden.InputError, match="give a history, items or vectors"):
        broaden.rerank(scored, variety=0.5)


def test_an_item_with_no_vector_or_a_zero_one_is_neither_lifted_nor_dropped(caplog):
    vectors = {0: [1.0, 0], 1: [1.0, 0], 2: [0.0, 0], 4: [0.0, 0], 5: [0.0, 1]}
    scores = [6.0, 5, 4, 3, 2, 1]
    assert items_of(broaden.rerank(candidates(scores), vectors=vectors, n=3, variety=0.9)) == [0, 2, 5]
    rows = [vectors.get(item, [0, 0]) for item in range(6)]
    assert sorted(broaden.diversify(scores, rows, 3, variety=0.9)) == [0, 2, 5]
    assert "1 candidate item(s) have no history, row or vector" in caplog.text


def test_a_saved_reranker_gives_one_user_the_batch_list(scored, planted, tmp_path):
    broaden.fit_reranker(scored, planted, n=8).save(tmp_path / "r")
    reranker, batch = broaden.load(tmp_path / "r"), by_user(broaden.rerank(scored, planted, **DIALS))
    for start in (0, 600, 6000):
        assert by_user(reranker.rerank(scored.slice(start, 60), **DIALS)).items() <= batch.items()


@pytest.mark.parametrize("method", METHODS)
def test_strangers_obey_the_rules(model, scored, planted, planted_items, method):
    table = pa.table(
        {"user": ["new"] * 6, "item": ["s1", "i1", "s2", "s3", "i9", "i2"], "score": range(6, 0, -1)}
    )
    for reranker in (model, broaden.fit_reranker(scored, planted, planted_items)):
        rules = {"exclude": "s2", "pin": "s3", "caps": {"brand": 1}, "fade": {"s1": 1}, "explain": True}
        found = items_of(reranker.rerank(table, method=method, variety=0.5, reach=0.5, **rules))
        assert found[0] == "s3" and set(found) - {"i1", "i9"} == {"s3", "s1", "i2"} and len(found) == 4


def test_seen_candidates_stay_unless_asked():
    history = pa.table({"user": ["u"], "item": [0]})
    assert items_of(broaden.rerank(candidates([2.0, 1]), history)) == [0, 1]
    assert items_of(broaden.rerank(candidates([2.0, 1]), history, repeats=False)) == [1]


def test_pools_of_very_different_sizes():
    sizes = [1, 300_000, 2, *[5] * 50]
    table = pa.table(
        {"user": np.repeat(range(53), sizes), "item": np.concatenate(list(map(np.arange, sizes)))}
    )
    table = table.append_column("score", pa.array(np.random.default_rng(0).random(len(table))))
    assert list(map(len, by_user(broaden.rerank(table, n=4, reach=0.25)).values())) == [1, 4, 2, *[4] * 50]


def test_a_large_file_streams_to_the_same_lists(scored, planted, tmp_path, monkeypatch):
    path = tmp_path / "candidates.csv"
    pyarrow.csv.write_csv(scored.take(np.random.default_rng(0).permutation(len(scored))), path)
    monkeypatch.setattr(sampling, "SAMPLE_ROWS", 6000)
    expected = broaden.rerank(path, planted, **DIALS)
    monkeypatch.setattr(outside, "LARGE_BYTES", 0)
    monkeypatch.setattr(outside, "PART_ROWS", 2000)
    assert len(list(rerank_batches(path, planted, **DIALS))) > 5
    assert broaden.rerank(path, planted, **DIALS).equals(expected)


def test_reach_leaves_alone_what_it_cannot_even_out(scored):
    one = scored.slice(0, 60)
    alike = pa.concat_tables(one.set_column(0, "user", pa.array([str(k)] * 60)) for k in range(30))
    for table in (one, alike):
        assert broaden.rerank(table, n=10, reach=0.6).equals(broaden.rerank(table, n=10))

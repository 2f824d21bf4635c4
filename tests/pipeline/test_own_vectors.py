"""Candidates that bring their own vectors."""

import numpy as np
import pyarrow as pa
import pytest
from support.lists import by_user, search_results

import broaden
from broaden.variety import METHODS

TABLE, SCORES, VECTORS = search_results()
DIALS = {"n": 6, "variety": 0.5}


def lists_of(table):
    return [own for _, own in sorted(by_user(table).items())]


@pytest.mark.parametrize("method", [None, *(name for name in METHODS if METHODS[name].needs == "space")])
def test_each_query_gets_the_list_that_diversify_gives(method):
    expected = broaden.diversify(SCORES, VECTORS, method=method, **DIALS).tolist()
    assert lists_of(broaden.rerank(TABLE, method=method, **DIALS)) == expected


def test_a_model_or_a_reranker_uses_them_too(model):
    expected = lists_of(broaden.rerank(TABLE, **DIALS))
    for ranker in model, broaden.fit_reranker(TABLE):
        assert [list(map(int, own)) for own in lists_of(ranker.rerank(TABLE, **DIALS))] == expected


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
@pytest.mark.parametrize("is_large", [False, True])
def test_files_give_the_same_lists(suffix, is_large, tmp_path, monkeypatch):
    path, frame = tmp_path / f"results.{suffix}", TABLE.to_pandas()
    if suffix == "jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        getattr(frame, f"to_{suffix}")(path, index=False)
    if is_large:
        monkeypatch.setattr("broaden.pipeline.outside.LARGE_BYTES", 0)
        monkeypatch.setattr("broaden.pipeline.outside.PART_ROWS", 150)
    assert lists_of(broaden.rerank(path, **DIALS)) == lists_of(broaden.rerank(TABLE, **DIALS))


@pytest.mark.parametrize("method", [None, "mmr", "quadratic"])
@pytest.mark.parametrize("reach", [0, 0.4])
def test_rules_hold(method, reach):
    items = pa.table({"item": range(30), "source": [f"file {item % 7}" for item in range(30)]})
    rules = {"items": items, "caps": {"source": 1}, "method": method, "reach": reach, **DIALS}
    pages = [lists_of(broaden.rerank(TABLE, pin=[99, 3], exclude=[4], page=page, **rules)) for page in (1, 2)]
    for first, second in zip(*pages, strict=True):
        assert first[:2] == [99, 3] and len(set(first + second) - {4}) == 12
        assert len({item % 7 for item in first[1:]}) == 5 and len({item % 7 for item in second}) == 6
    if not reach:
        expected = broaden.diversify(SCORES, VECTORS, method=method, groups=np.arange(30) % 7, **DIALS)
        assert lists_of(broaden.rerank(TABLE, **rules)) == expected.tolist()


def test_rounded_scores_give_the_list_that_diversify_gives():
    rng, queries = np.random.default_rng(0), np.arange(200)
    steps = rng.permuted(np.tile([10, 1, 1, 1, 1, 1, 2, 2, 2, 3, 3, 0], (200, 1)), axis=1)
    scores, vectors = (queries[:, None] - steps.cumsum(axis=1)) / 100, rng.normal(size=(200, 12, 8))
    ids = {"query": queries.repeat(12), "item": np.tile(range(12), 200)}
    table = pa.table(ids | {"score": scores.ravel(), "vector": list(vectors.reshape(-1, 8))})
    expected = broaden.diversify(scores, vectors, 6, variety=0.9).tolist()
    assert lists_of(broaden.rerank(table, n=6, variety=0.9)) == expected


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize("key", ["query", "qid", "TREC", "user"])
def test_queries_get_cover_wherever_their_vectors_come_from(key, is_large, tmp_path, monkeypatch):
    frame, path = TABLE.drop_columns("embedding").to_pandas(), tmp_path / "found.csv"
    frame["query"] = frame["query"].str[-2]
    if key == "TREC":
        frame.insert(1, "filler", "Q0")
        frame.insert(3, "rank", 1)
        frame.assign(run="mine").to_csv(path := tmp_path / "run.txt", sep=" ", header=False, index=False)
    else:
        frame.rename(columns={"query": key}).to_csv(path, index=False)
    if is_large:
        monkeypatch.setattr("broaden.pipeline.outside.LARGE_BYTES", 0)
    apart = {"vectors": VECTORS[0], **DIALS}
    covered = broaden.diversify(SCORES, VECTORS[0], **DIALS).tolist()
    summed = lists_of(broaden.rerank(path, method="max-sum", **apart))
    assert lists_of(broaden.rerank(path, **apart)) == (summed if key == "user" else covered)
    assert covered != summed
    stored = broaden.fit_reranker(path, vectors=VECTORS[0]).settings()
    assert stored.method == ("max-sum" if key == "user" else "cover")


def test_vectors_that_are_given_apart_win():
    apart = {"vectors": VECTORS[0], **DIALS}
    assert broaden.rerank(TABLE, **apart).equals(broaden.rerank(TABLE.drop_columns("embedding"), **apart))


@pytest.mark.parametrize(
    ("vector", "message"), [([1.0], "row 3: 1 numbers where others have 2"), ([np.nan, 1], "row 3: .* NaN")]
)
def test_a_bad_vector_is_named(vector, message):
    rows = [{"query": "q", "item": item, "score": item, "vector": [1.0, item]} for item in range(5)]
    rows[2]["vector"] = vector
    with pytest.raises(broaden.InputError, match=message):
        broaden.rerank(rows, variety=0.5)

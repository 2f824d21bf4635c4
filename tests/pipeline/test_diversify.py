"""`diversify`: its ways in, and what its default does for search."""

import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support.lists import cosines

import broaden

methods = pytest.mark.parametrize("method", [None, "mmr"])
seeds = pytest.mark.parametrize("seed", range(4))


def meanings(seed, sizes, width=48):
    """Clusters of vectors around a query's, as its results are; the query's; and the labels."""
    rng = np.random.default_rng(seed)
    labels, query = np.repeat(np.arange(len(sizes)), sizes), rng.normal(size=width)
    vectors = query + rng.normal(size=(len(sizes), width))[labels] + rng.normal(0, 0.5, (len(labels), width))
    return vectors, query, labels


@seeds
def test_a_vague_query_gets_its_main_meanings_before_any_stray(seed):
    vectors, _, labels = meanings(seed, [40, 20, 12, 8] + [1] * 20)
    centre = vectors.mean(axis=0)
    assert len(set(labels[broaden.diversify(query=centre, vectors=vectors, n=4, variety=0)])) == 1
    shown = set(labels[broaden.diversify(query=centre, vectors=vectors, n=4, variety=1)])
    assert {0, 1, 2} <= shown <= {0, 1, 2, 3}
    assert len(set(labels[broaden.diversify(query=centre, vectors=vectors, n=4)])) > 1


@seeds
def test_a_precise_query_keeps_its_answers_by_default_though_they_are_alike(seed):
    vectors, query, labels = meanings(seed, [40, 20, 12, 3] + [1] * 25)
    precise = vectors[labels == 3].mean(axis=0) - query
    assert set(broaden.diversify(query=precise, vectors=vectors, n=4)[:3]) == {72, 73, 74}


@seeds
def test_the_top_of_the_dial_covers_the_meanings_whatever_the_scores(seed):
    vectors, _, labels = meanings(seed, [40, 20, 12, 8] + [1] * 20)
    scores = np.random.default_rng(seed).random(100)
    assert len(set(labels[broaden.diversify(scores, vectors, 10, variety=1)]) & {0, 1, 2, 3}) >= 3


def test_a_call_with_no_dial_uses_its_middle():
    vectors, _, _ = meanings(0, [20, 10, 10])
    for method in None, "mmr":
        call = partial(broaden.diversify, None, vectors, 6, method, query=vectors.mean(axis=0))
        assert call().tolist() == call(0.5).tolist() != call(0).tolist()


@seeds
@pytest.mark.parametrize("variety", [0.1, 0.5, 1])
def test_the_best_hit_opens_the_list_even_if_it_is_a_stray(seed, variety):
    vectors, _, _ = meanings(seed, [40, 20, 12, 8] + [1] * 20)
    scores = cosines(vectors).mean(axis=0)
    scores[90] = scores.max() + 1e-4
    assert broaden.diversify(scores, vectors, 10, variety=variety)[0] == 90


@seeds
def test_ranks_and_fused_scores_keep_their_best_few(seed):
    vectors, _, _ = meanings(seed, [40, 20, 12, 8] + [1] * 20, width=384)  # so wide that none are copies
    rng = np.random.default_rng(seed)
    ranks, others = rng.permutation(100) + 1, rng.permutation(100) + 1
    for scores in -ranks, 1 / (60 + ranks), 1 / (60 + ranks) + 1 / (60 + others):
        picks, best = broaden.diversify(scores, vectors, 10), np.argsort(-scores)
        assert picks[0] == best[0] and set(best[:3]) <= set(picks)
    table = pd.DataFrame({"query": "q", "item": range(100), "rank": ranks, "vector": list(vectors)})
    listed = broaden.rerank(table, n=10, variety=0.5)["item"].tolist()
    assert listed == broaden.diversify(-ranks, vectors, 10).tolist()


def test_copies_do_not_lift_a_poor_hit():
    scores, vectors = [0.9, 0.8, 0.7, 0.3, 0.3, 0.3, 0.2, 0.1], np.eye(6)[[0, 1, 2, 3, 3, 3, 4, 5]]
    assert broaden.diversify(scores, vectors, n=3).tolist() == [0, 1, 2]


@seeds
@pytest.mark.parametrize("variety", [0.5, 1])
@pytest.mark.parametrize("shared", [0, 3])  # some models' cosines all lie near 1
def test_near_copies_of_any_hits_change_nothing(seed, variety, shared):
    vectors, _, _ = meanings(seed, [15, 10, 5] + [1] * 10)
    rng, scores = np.random.default_rng(seed), cosines(vectors).mean(axis=0)
    vectors, copied = vectors + shared, rng.integers(0, 40, 8).repeat(5)
    more = np.vstack([vectors, vectors[copied] + rng.normal(0, 0.03, (40, 48))])
    found = broaden.diversify(np.concatenate([scores, scores[copied] - 1e-6]), more, 8, variety=variety)
    expected = broaden.diversify(scores, vectors, 8, variety=variety)
    assert np.concatenate([np.arange(40), copied])[found].tolist() == expected.tolist()


def test_a_copy_stands_in_for_a_hit_that_a_cap_keeps_out():
    vectors = np.eye(3)[[0, 1, 1, 2]]
    assert broaden.diversify([9, 8, 8, 1], vectors, 2, groups="aabc").tolist() == [0, 2]


@pytest.mark.parametrize("shared", [0, 3])
def test_a_zero_vector_is_never_lifted_and_makes_no_copies_of_the_rest(shared):
    vectors = meanings(0, [4] * 5)[0] + shared
    vectors[[0, 6]] = 0
    assert broaden.diversify(-np.arange(20), vectors, 5, variety=0.05).tolist() == [0, 1, 2, 3, 4]
    assert 6 not in broaden.diversify(-np.arange(20), vectors, 5, variety=1)


@pytest.mark.parametrize("empty", [12, 60])
@pytest.mark.parametrize("mark", [-1e9, np.finfo(np.float32).min])
def test_the_empty_places_of_a_short_search_do_not_flatten_the_scores(empty, mark):
    vectors, _, _ = meanings(0, [1] * 100)
    scores = np.random.default_rng(0).random(100).astype(np.float32)
    scores[90], scores[:empty] = 3, mark
    picks = broaden.diversify(scores, vectors, 10, variety=0.5)
    assert picks[0] == 90 and picks.min() >= empty


@seeds
def test_another_topic_at_the_foot_of_a_small_pool_comes_after_what_is_relevant(seed):
    vectors, query, _ = meanings(seed, [4, 3, 2, 2])
    pool = np.vstack([vectors, meanings(seed + 10, [2, 1])[0]])
    assert broaden.diversify(query=query, vectors=pool, n=9).max() < len(vectors)


@pytest.mark.parametrize("on_topic", [15, 60])
def test_the_default_stays_on_the_topic(on_topic):
    vectors, query, _ = meanings(0, [on_topic // 3] * 3)
    others = [meanings(seed, [10])[0] for seed in range(1, 1 + (100 - on_topic) // 10)]
    picks = broaden.diversify(query=query, vectors=np.vstack([vectors, *others]), n=5, variety=0.5)
    assert picks.max() < on_topic


@methods
def test_copies_are_listed_once(method):
    vectors, query, _ = meanings(0, [3, 2, 1, 1])
    picks = broaden.diversify(None, vectors.repeat(3, axis=0), 4, method, 0.5, query=query)
    assert len(set(picks // 3)) == 4


@methods
def test_a_query_stands_for_its_cosines(method):
    vectors, query, _ = meanings(1, [20, 20])
    scores = cosines(np.vstack([query, vectors]))[0, 1:]
    expected = broaden.diversify(scores, vectors, 8, method, 0.5).tolist()
    for given in vectors, vectors * 1e60, sparse.csr_matrix(vectors), pd.Series(list(vectors)):
        assert broaden.diversify(None, given, 8, method, 0.5, query=list(query)).tolist() == expected
    assert broaden.diversify(query=query, vectors=[]).tolist() == []


@pytest.mark.parametrize("method", [None, "mmr", "random"])
@pytest.mark.parametrize("variety", [0, 0.5])
@pytest.mark.parametrize("sizes", [[10] * 6, [300, 5, 5, 5], [2] * 200])
def test_a_cap_holds_and_the_list_is_as_full_as_it_allows(method, variety, sizes):
    vectors, _, labels = meanings(2, sizes)
    for n, cap in (7, 2), (7, None), (250, 3):
        groups = [f"file {label}" for label in labels]
        picks = broaden.diversify(
            -np.arange(len(labels)), vectors, n, method, variety, groups=groups, cap=cap
        )
        assert np.bincount(labels[picks]).max() <= (cap or 1)
        assert len(set(picks)) == len(picks) == min(n, np.minimum(sizes, cap or 1).sum())


def test_a_candidate_with_no_label_is_in_no_group():
    groups = ["a", None, np.nan, "a", None]
    assert broaden.diversify([5, 4, 3, 2, 1], np.eye(5), groups=groups).tolist() == [0, 1, 2, 4]


@methods
def test_a_batch_gives_each_query_its_own_list(method):
    rng = np.random.default_rng(0)
    queries, vectors, groups = (
        rng.normal(size=(3, 8)),
        rng.normal(size=(3, 30, 8)),
        rng.integers(0, 9, (3, 30)),
    )

    def lists(**given):
        return broaden.diversify(n=5, method=method, variety=0.5, **given)

    each = [
        lists(query=q, vectors=v, groups=g).tolist() for q, v, g in zip(queries, vectors, groups, strict=True)
    ]
    assert lists(query=queries, vectors=vectors, groups=groups).tolist() == each
    assert lists(query=queries.tolist(), vectors=vectors.tolist(), groups=groups.tolist()).tolist() == each
    assert lists(query=queries, vectors=vectors[1], groups=groups[1])[1].tolist() == each[1]
    ragged = [vectors[0, :0], vectors[1, :3], vectors[2]]
    for given in ragged, [own.tolist() for own in ragged]:
        found = lists(scores=[own[:, 0] for own in ragged], vectors=given)
        assert [own.tolist() for own in found] == [lists(scores=v[:, 0], vectors=v).tolist() for v in ragged]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"query": [0, 0]}, "query must be finite, and not all zeros"),
        ({"query": [1, 0, 0]}, r"query must have shape \(d,\)"),
        ({"query": [1, 0], "scores": [1, 2]}, "either scores or a query"),
        ({"query": [1, 0], "cap": 2}, "cap needs groups"),
        ({"query": [1, 0], "groups": [1, 2], "cap": 0}, "cap must be a whole number from 1"),
        ({"query": [1, 0], "groups": [1]}, "groups has 1 labels, for 2 candidates"),
        ({"query": [1, 0], "groups": [[1], [2]]}, "groups must be one label a candidate"),
        ({"query": [1, 0], "bound": 5000}, "cover chooses among at most 2,000"),
        ({"query": [1, 0], "method": "covers"}, "unknown method 'covers'"),
    ],
)
def test_a_bad_query_or_cap_is_named(given, message):
    with pytest.raises(broaden.InputError, match=message):
        broaden.diversify(vectors=np.eye(2), variety=0.5, **given)


@pytest.mark.parametrize(
    ("scores", "vectors", "message"),
    [
        ([1, np.nan], np.eye(2), "row 1 of scores is not finite"),
        ([1, 2], [[1, 0], [np.inf, 0]], "row 1 of vectors is not finite"),
        ([1, 2, 3], np.eye(2), r"not \(3,\) and \(2, 2\)"),
        ([[1, 2], [1, np.nan]], np.eye(2), "query 1: row 1 of scores is not finite"),
        ([[1, 2]], np.ones((3, 2, 2)), "scores has 1 queries, and vectors has 3"),
        ([1, 2, 3], np.ones((2, 3)), "give a query's vector as query="),
        (None, np.eye(2), "either scores or a query"),
        ([1, 2], [1, 2], r"not \(2,\) and \(2,\)"),
        ([1, 2], [[1], [1, 2]], "vectors must be a rectangular array"),
        (["a", "b"], np.eye(2), "scores must be a rectangular array of numbers"),
    ],
)
@methods
def test_diversify_names_what_is_wrong(scores, vectors, message, method):
    with pytest.raises(broaden.InputError, match=message):
        broaden.diversify(scores, vectors, method=method, variety=0.5)


@methods
def test_diversify_takes_any_array_and_changes_none(method):
    scores, vectors = np.array([1.0, 9, 8, 7]), np.array([[0.0, 2], [1, 0], [1, 0], [0, 1]])
    vectors.flags.writeable = False
    for given in (
        vectors,
        np.asfortranarray(vectors),
        vectors * 1e60,
        vectors * 1e-60,
        vectors.astype(np.float16),
        vectors.astype(int).tolist(),
    ):
        assert broaden.diversify(scores, given, 2, method, 0.5).tolist() == [1, 3]
    assert scores.tolist() == [1, 9, 8, 7] and broaden.diversify([], []).tolist() == []


@pytest.mark.parametrize(("place", "score"), [(0, 1e3), (0, 1e12), (99, -1e9)])
def test_one_outlying_score_does_not_turn_the_dial_up(place, score):
    scores, vectors = np.linspace(0.9, 0.1, 100), np.random.default_rng(0).normal(size=(100, 16))
    usual = broaden.diversify(scores, vectors, 10, variety=0.1)
    scores[place] = score
    assert broaden.diversify(scores, vectors, 10, variety=0.1).max() <= usual.max() + 5


def test_the_default_needs_only_numpy_and_threadpoolctl():
    script = (
        "import sys; before = set(sys.modules); import broaden;"
        "broaden.diversify(query=[1, 0], vectors=[[1, 0], [1, 1]], variety=0.5, groups='ab');"
        "print(*sorted({name.split('.')[0] for name in set(sys.modules) - before} - sys.stdlib_module_names))"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert [name for name in loaded if name[0] != "_"] == ["broaden", "numpy", "threadpoolctl"]


def test_what_a_light_installation_lacks_says_how_to_get_it():
    script = """
import sys, broaden
sys.modules.update(numba=None, scipy=None, pyarrow=None)
for call in "diversify([1], [[1]], method='mmr')", "diversify([1], [[1]], groups='a', spacing=2)", "fit":
    try:
        eval(f"broaden.{call}")
    except ModuleNotFoundError as error:
        print(error)
"""
    said = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert [line.split(" needs ")[0] for line in said] == ["method 'mmr'", "spacing", "broaden.fit"]
    assert all("without --no-deps" in line for line in said)

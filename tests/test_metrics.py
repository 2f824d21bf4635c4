import doctest
from itertools import combinations

import numpy as np
import pytest
from support.matrices import as_sparse

import broaden
from broaden import InputError, metrics
from broaden.data.histories import Histories

approx = pytest.approx


def sparse(matrix):
    return as_sparse(np.asarray(matrix, np.float32))


def sets(rows, width):
    return sparse([[item in row for item in range(width)] for row in rows])


def histories(rows, width):
    return Histories(*sets(rows, width).arrays, None, None, np.arange(len(rows), dtype=np.int32), width)


def test_accuracy_by_hand():
    lists = np.array([[0, 1, 2], [3, 4, -1], [0, 1, 2]])
    hits = metrics.Hits.of(lists, sets([{0, 2, 5, 6}, {4}, set()], 8))
    assert hits.precision() == approx([2 / 3, 1 / 3, np.nan], nan_ok=True)
    assert hits.recall() == approx([0.5, 1, np.nan], nan_ok=True)
    assert hits.f1() == approx([4 / 7, 0.5, np.nan], nan_ok=True)
    assert hits.hit_rate() == approx([1, 1, np.nan], nan_ok=True)
    second = 1 / np.log2(3)
    assert hits.ndcg() == approx([1.5 / (1.5 + second), second, np.nan], nan_ok=True)
    assert hits.auc(8) == approx([(4 + 3 + 1.5 + 1.5) / 16, 6 / 7, np.nan], nan_ok=True)
    prices = np.array([10, 1, 5, 1, np.nan, 99, 99, 1])
    assert hits.value(prices) == approx([15, 0, np.nan], nan_ok=True)


@pytest.mark.parametrize("held_out", [1, 3, 30])
def test_one_hit_in_ten_is_precision_a_tenth(held_out):
    relevant = sets([range(9, 9 + held_out)], 50)
    assert metrics.Hits.of(np.arange(10)[None], relevant).precision() == approx([0.1])


def test_rating_errors_by_hand():
    zeros = np.zeros(4)
    assert metrics.rating_errors(np.array([2, -2, 0, 0]), zeros) == approx({"mae": 1, "rmse": 2**0.5})
    expected = {"mae": 0.75, "rmse": 1.5, "nmae": 0.1875, "nrmse": 0.375}
    assert metrics.rating_errors(np.array([3, 0, 0, 0]), zeros, (1, 5)) == approx(expected)


def test_rating_decisions_by_hand():
    predicted, actual = np.array([4.5, 4, 4, 3, 2]), np.array([5, 4, 2, 5, 1])
    expected = {"precision": 2 / 3, "recall": 2 / 3, "f1": 2 / 3, "auc": 4.5 / 6}
    assert metrics.rating_decisions(predicted, actual, 3.5) == approx(expected)
    false, true = metrics.roc_curve(predicted, actual >= 3.5)
    assert false == approx([0, 0, 0.5, 0.5, 1]) and true == approx([0, 1 / 3, 2 / 3, 1, 1])


def test_utility_and_pooled_precision_by_hand():
    lists, ratings = np.array([[0, 1], [2, -1]]), sparse([[2, 4, 5, 5], [0, 0, 4, 0]])
    assert metrics.precision_in_top_n(lists, ratings, 3.5) == approx(2 / 3)
    utility, ideal = metrics.half_life_utility(lists, ratings, neutral=3, half_life=2)
    assert utility == approx([0.5, 1]) and ideal == approx([3, 1])


def test_diversity_by_hand_leaves_out_items_without_a_vector():
    distances = metrics.Distances(sparse([[1, 0], [2, 0], [0, 3], [0, 0]]))
    found = distances.within(np.array([[0, 1, 2], [0, 2, -1], [0, 1, 3], [0, 3, -1]]))
    assert found.ild == approx([2 / 3, 1, 0, np.nan], nan_ok=True)
    assert found.min_distance == approx([0, 1, 0, np.nan], nan_ok=True)
    assert distances.to_catalogue() == approx([0.5, 0.5, 1, np.nan], nan_ok=True)
    assert metrics.z_diversity(found.ild[:2], *distances.over_all_pairs()) == approx([0, 0.5**0.5], abs=1e-6)


@pytest.mark.parametrize(("density", "dimensions", "users"), [(0.5, 0, 3), (0.03, 0, 400), (0.2, 3, 400)])
def test_distances_match_a_plain_reference(density, dimensions, users):
    rng = np.random.default_rng(users)
    ratings = rng.normal(size=(60, 90)) * (rng.random((60, 90)) < density)
    ratings[np.arange(60), np.arange(60)] = 1
    dense = rng.normal(size=(60, dimensions))
    vectors = np.hstack([ratings, dense])
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    table = 1 - vectors @ vectors.T
    lists = np.array([rng.permutation(60)[:8] for _ in range(users)])
    lists[::2, 5:] = -1
    pairs = [[table[pair] for pair in combinations(row[row >= 0], 2)] for row in lists]
    distances = metrics.Distances(sparse(ratings), dense)

    found = distances.within(np.stack([lists, lists[::-1]]))
    assert found.ild[0] == approx([np.mean(row) for row in pairs], abs=1e-5)
    assert found.min_distance[1][::-1] == approx([min(row) for row in pairs], abs=1e-5)
    lists[1::4, 2] = -1
    for row, seen_sameness in zip(lists, distances.within(lists).seen_sameness, strict=True):
        row = row[row >= 0]
        above = [1 - table[item, row[:place]].mean() for place, item in enumerate(row) if place]
        assert seen_sameness == approx(
            np.average(above, weights=1 / np.log2(np.arange(3, len(row) + 2))), abs=1e-5
        )
    assert distances.to_catalogue() == approx(table.sum(axis=1) / 59, abs=1e-5)
    everything = table[np.triu_indices(60, 1)]
    assert distances.over_all_pairs() == approx((everything.mean(), everything.std()), abs=1e-5)
    seen = [rng.permutation(60)[: 1 + user % 7] for user in range(users)]
    expected = np.array([table[row][:, items].mean(axis=1) for row, items in zip(lists, seen, strict=True)])
    expected[lists < 0] = np.nan
    assert distances.to_history(lists, sets(seen, 60)) == approx(expected, abs=1e-5, nan_ok=True)


def test_codes_outside_the_catalogue_are_refused():
    with pytest.raises(InputError, match="below 2"):
        metrics.Distances(sparse([[1], [1]])).within(np.array([[0, 2]]))


def test_novelty_by_hand():
    past = histories([{0, 1}, {0, 1}, {0, 2}, {0}, set()], 5)
    popularity, users = metrics.audience(past)
    assert metrics.self_information(popularity, users) == approx([0, 1, 2, 2, 2])
    assert metrics.unseen_share(popularity, users) == approx([0, 0.5, 0.75, 1, 1])
    assert metrics.unseen_share(*metrics.audience(past.take(np.array([2, 3])))) == approx([0, 1, 0.5, 1, 1])
    assert metrics.long_tail(popularity).tolist() == [False, True, True, True, True]
    bits = metrics.per_slot(np.array([[1, 2, -1]]), metrics.self_information(popularity, users))
    assert metrics.list_mean(bits) == approx([1.5])
    assert metrics.list_mean(bits, discount=0.5) == approx([2 / 1.5])
    assert metrics.list_mean(bits, discount=0.5, relevance=np.array([[0, 1, 0]])) == approx([1 / 1.5])


def test_serendipity_counts_only_what_popular_would_not_list():
    lists, popularity = np.array([[2, 3], [2, 3], [0, 1]]), np.array([9, 8, 7, 6, 5])
    expected = metrics.in_popular_list(lists, popularity, histories([set(), {0}, set()], 5))
    assert expected.tolist() == [[False, False], [True, False], [True, True]]
    assert metrics.Hits.of(lists, sets([{2}, {2}, {0}], 5)).serendipity(expected) == approx([0.5, 0, 0])


@pytest.mark.parametrize("n", [1, 4, 12])
def test_the_popular_list_reaches_down_to_the_last_of_n_unseen_items(n):
    rng = np.random.default_rng(n)
    popularity, lists = rng.integers(5, size=12), rng.integers(-1, 12, (40, n))
    seen = [set(rng.permutation(12)[: user % 13].tolist()) for user in range(40)]
    order = np.argsort(-popularity, kind="stable").tolist()
    found = metrics.in_popular_list(lists, popularity, histories(seen, 12))
    for own, row, marks in zip(seen, lists, found, strict=True):
        expected = [item >= 0 and len(set(order[: order.index(item)]) - own) < n for item in row]
        assert marks.tolist() == expected


def test_catalogue_metrics_by_hand():
    counts = metrics.exposure_counts(np.array([[0, 1], [0, 2], [-1, -1]]), 4)
    assert counts.tolist() == [2, 1, 1, 0]
    assert metrics.coverage(counts) == 0.75
    assert metrics.evenness(counts) == approx(1 - 6 / 16)
    assert metrics.evenness(np.full(7, 3)) == approx(1)
    assert metrics.entropy(counts) == approx(1.5)
    items, slots = metrics.exposure_curve(counts)
    assert items == approx([0, 0.25, 0.5, 0.75, 1]) and slots == approx([0, 0.5, 0.75, 1, 1])


@pytest.mark.parametrize("users", [200, 5000])
def test_bootstrap_agrees_with_the_standard_error(users):
    values = np.random.default_rng(1).normal(3, 2, users)
    found = metrics.bootstrap(np.append(values, np.nan))
    assert found.value == approx(values.mean())
    assert found.high - found.low == approx(2 * 1.96 * values.std() / users**0.5, rel=0.12)


def test_a_paired_comparison_sees_a_small_steady_gain():
    before = np.random.default_rng(2).random(400)
    after = before + np.tile([0.003, 0.003, 0, -0.001], 100)
    found = metrics.compare(before, after)
    assert 0 < found.difference.low < 0.00125 < found.difference.high
    assert (found.gained, found.lost) == (0.5, 0.25) and found.p_value < 0.01
    assert metrics.compare(before, before).p_value == 1


def test_gain_at_loss_reads_between_the_steps():
    accuracy, ild = np.array([1, 1.01, 0.99, 0.9]), np.array([0.5, 0.52, 0.56, 0.65])
    gains = [metrics.gain_at_loss(accuracy, ild, loss) for loss in (0, 0.02, 0.5)]
    assert gains == approx([0.08, 0.14, 0.3])


@pytest.mark.parametrize("name", sorted(set(metrics.__all__) - {"Comparison", "Diversity", "Estimate"}))
def test_each_public_call_has_an_example_that_runs(name):
    names = {"np": np, "broaden": broaden, "metrics": metrics}
    example = doctest.DocTestParser().get_doctest(getattr(metrics, name).__doc__, names, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed


@pytest.mark.parametrize("dimensions", [0, 3])
def test_a_table_of_cosines_gives_what_the_walk_does(dimensions, monkeypatch):
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(30, 12)) * (rng.random((30, 12)) < 0.15)
    distances = metrics.Distances(sparse(vectors), rng.normal(size=(30, dimensions)))
    lists = np.where(rng.random((2, 300, 6)) < 0.3, -1, rng.random((2, 300, 30)).argsort()[..., :6])
    tabled = distances.within(lists, 0.3)
    monkeypatch.setattr(metrics.distance, "_TABLED_ITEMS", 0)
    for name, walked in vars(distances.within(lists, 0.3)).items():
        assert getattr(tabled, name) == approx(walked, abs=1e-5, nan_ok=True)


def test_interests_covered_is_a_share_of_sets():
    rng = np.random.default_rng(0)
    kinds, liked = rng.random((40, 9)) < 0.15, rng.random((50, 40)) < 0.05
    stack = rng.integers(-1, 40, (3, 50, 4))
    wanted = liked @ kinds
    touched = np.pad(kinds, ((0, 1), (0, 0)))[stack].any(axis=2)
    expected = (wanted & touched).sum(axis=2) / np.where(wanted.any(axis=1), wanted.sum(axis=1), np.nan)
    assert metrics.interests_covered(stack, sparse(liked), sparse(kinds)) == approx(expected, nan_ok=True)

import numpy as np
import pytest
from support.matrices import as_sparse

from broaden import InputError
from broaden._numeric import machine
from broaden._numeric.cooccurrence import LocalCooccurrence, best_cosines
from broaden._numeric.products import gram, times, top_products
from broaden._numeric.propagation import propagate
from broaden._numeric.scores import UNSCORED, Scores
from broaden._numeric.sparse import Sparse, offsets_of
from broaden._numeric.top_k import top
from broaden.predictors.linear.inverse import invert_negated
from broaden.similarity.space import Space


def whole_numbers(height, width, density, seed=0):
    """Small signed integers: sums are exact, and they tie and cancel often."""
    rng = np.random.default_rng(seed)
    matrix = rng.integers(-2, 4, (height, width)) * (rng.random((height, width)) < density)
    return matrix.astype(np.float32)


def rows_of(matrix):
    return as_sparse(matrix)


@pytest.mark.parametrize("shape", [(40, 1), (50, 30), (90, 700), (3, 0)])
def test_gram_is_the_matrix_product(shape):
    matrix = whole_numbers(*shape, 0.1)
    assert np.array_equal(gram(rows_of(matrix)), matrix.T @ matrix)


@pytest.mark.parametrize("density", [0.01, 0.3])  # few products a row, and many
def test_top_products_keeps_the_largest_and_breaks_ties_by_position(density):
    rng, matrix = np.random.default_rng(1), whole_numbers(600, 80, density)
    keep, left, right = rng.integers(0, 12, 600), rng.integers(1, 3, 600), rng.integers(0, 3, 600)
    products = left[:, None] * (matrix @ matrix.T) * right
    np.fill_diagonal(products, 0)
    expected = np.zeros_like(products)
    for row, values in enumerate(products):
        best = [j for j in np.argsort(-values, kind="stable") if values[j]][: keep[row]]
        expected[row, best] = values[best]
    found = top_products(rows_of(matrix), keep, left, right)
    assert np.array_equal(found.dense(), expected)
    assert found.to_scipy().has_sorted_indices


@pytest.mark.parametrize("height", [0, 4])
def test_top_products_of_nothing(height):
    found = top_products(Sparse.empty(height, 3), np.full(height, 5), *np.ones((2, height)))
    assert found.sizes.tolist() == [0] * height


def test_times_is_the_matrix_product():
    rows, matrix = whole_numbers(50, 90, 0.1), whole_numbers(90, 21, 0.9, 1)
    rows[3] = 0
    assert np.array_equal(times(rows_of(rows), matrix), rows @ matrix)


@pytest.mark.parametrize("size", [0, 1, 50, 500])
def test_the_inverse_agrees_with_lapack(size):
    rows = whole_numbers(300, size, 0.2)
    matrix = rows.T @ rows + 5 * np.eye(size, dtype=np.float32)
    expected = np.linalg.inv(matrix.astype(float))
    invert_negated(matrix)
    np.testing.assert_allclose(-matrix, expected, atol=2e-5)


@pytest.mark.parametrize("start", ["nothing", "sparse", "dense"])
def test_propagate_adds_the_product_to_scores(start):
    amounts, links = whole_numbers(9, 30, 0.1, 1), whole_numbers(30, 40, 0.1, 2)
    given, floors = whole_numbers(9, 40, 0.3 * (start != "nothing"), 3), np.arange(9, dtype=np.float32)
    offsets, items, values = rows_of(given).arrays
    onto = {
        "nothing": None,
        "sparse": Scores(offsets, values, items),
        "dense": Scores.dense(np.where(given != 0, given, UNSCORED)),
    }[start]
    found = propagate(rows_of(amounts), rows_of(links), onto, floors)
    scored = (given != 0) | (np.abs(amounts) @ np.abs(links) > 0)
    expected = np.where(given != 0, given, floors[:, None]) + amounts @ links
    assert np.array_equal(found.matrix(40), np.where(scored, expected, UNSCORED))
    assert found.is_dense or len(found.items) == scored.sum()


def test_a_job_that_cannot_fit_is_refused_with_the_alternative(monkeypatch):
    monkeypatch.setattr(machine, "total_memory", lambda: 8e9)
    machine.require_memory(5e9, "this", "do that")
    with pytest.raises(InputError, match=r"this needs about 7\.0 GB of memory, and 6\.0 GB .*; do that"):
        machine.require_memory(7e9, "this", "do that")


def test_cooccurrence_matches_dense_products():
    rng = np.random.default_rng(0)
    x = (rng.random((60, 25)) * (rng.random((60, 25)) < 0.3)).astype(np.float32)
    rows = Sparse(offsets_of((x > 0).sum(axis=1)), x.nonzero()[1].astype(np.int32), x[x > 0], 25)
    products, expected, items = LocalCooccurrence(rows), x.T @ x, np.array([2, 3, 17])
    np.testing.assert_array_equal(products.counts, (x > 0).sum(axis=0))
    np.testing.assert_allclose(products.squares, expected.diagonal(), 1e-5)
    np.testing.assert_allclose(products.only(items).table(), expected[np.ix_(items, items)], 1e-5)
    np.testing.assert_allclose(products.times(x.T), expected @ x.T, 1e-5)
    doubled = products.map(lambda part: part.with_values(2 * part.values))
    np.testing.assert_allclose(doubled.table(), 4 * expected, 1e-5)
    cosines = expected / np.sqrt(np.outer(products.squares, products.squares)) - np.eye(25)
    np.testing.assert_allclose(best_cosines(products, 1).values, cosines.max(axis=1), 1e-5)


def test_a_table_of_all_pairs_changes_no_similarity():
    rng = np.random.default_rng(0)
    words = rows_of(rng.random((41, 30)) * (rng.random((41, 30)) < 0.2))
    space = Space(np.empty((0, 0), np.float32), rng.random((41, 64), np.float32), words, Sparse.empty(0))
    items, others = rng.permutation(41), rng.permutation(41)[:17]
    before = space.between(items, others)
    space.expect(10**6)
    assert space.reader()[0].shape == (41, 41)
    assert np.array_equal(space.between(items, others), before)


def test_the_best_are_found_when_most_scores_tie():
    values = np.zeros((2, 900), np.float32)
    values[1, [700, 5]] = 2, 1
    assert top(Scores.dense(values), 4).items.tolist() == [[0, 1, 2, 3], [700, 5, 0, 1]]

import numpy as np
import pytest

import broaden
from broaden.io.interactions import read_dataset
from broaden.similarity import SOURCES, item_vectors, space
from broaden.similarity.items import ItemSimilarity
from broaden.similarity.vectors import tf_idf


@pytest.fixture(scope="module")
def data(planted, planted_items):
    return read_dataset(planted, planted_items, np.random.default_rng(0).normal(size=(210, 7)))


def whole(vectors):
    return np.hstack([vectors.dense, vectors.sparse.dense()])


def test_cosine_is_the_zero_filled_cosine_of_ratings():
    rows = [("a", "x", 5), ("a", "y", 3), ("b", "x", 4), ("c", "y", 4)]
    model = broaden.fit(
        [dict(zip(("user", "item", "rating"), row, strict=True)) for row in rows], similarity="cosine"
    )
    assert model._fitted.calibration.similarity.space.between([0], [1])[0, 0] == pytest.approx(
        15 / (41**0.5 * 5)
    )


def test_tf_idf_by_hand():
    weights = tf_idf(["Red red fox", "red", ""]).dense()
    expected = [[(1 + np.log(2)) * np.log(2.5), np.log(4)], [np.log(2.5), 0], [0, 0]]
    np.testing.assert_allclose(weights, expected, rtol=1e-6)


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("tabled", [True, False])
def test_every_form_of_the_space_gives_the_dot_product(data, source, tabled, monkeypatch):
    monkeypatch.setattr(space, "TABLE_LIMIT", 1000 if tabled else 0)
    vectors = item_vectors(data, source)
    known = np.flatnonzero(vectors.known())
    found = ItemSimilarity.of(data, source, 5, 0).space
    assert bool(found.table.size) == (tabled and source not in ("behaviour", "both"))
    apart = ~np.eye(len(known), dtype=bool)
    np.testing.assert_allclose(
        found.between(known, known)[apart],
        (whole(vectors) @ whole(vectors).T)[np.ix_(known, known)][apart],
        atol=1e-5,
    )
    assert not found.between([len(vectors)], known).any()


@pytest.mark.parametrize("source", ["behaviour", "categories", "vectors", "both"])
def test_clusters_are_seeded_full_and_know_their_mean_similarities(data, source):
    clusters, again = (ItemSimilarity.of(data, source, 12, 3).clusters for _ in range(2))
    assert clusters.labels.tolist() == again.labels.tolist()
    vectors = item_vectors(data, source, 3)
    members = [whole(vectors)[(clusters.labels[:-1] == c) & vectors.known()] for c in range(12)]
    assert all(map(len, members))
    np.testing.assert_allclose(
        clusters.similarity, [[(a @ b.T).mean() for b in members] for a in members], atol=1e-5
    )


def test_clusters_find_planted_groups():
    rng = np.random.default_rng(1)
    vectors = np.eye(4)[np.arange(80) % 4] + rng.normal(0, 0.05, (80, 4))
    labels = ItemSimilarity.of(read_dataset(None, None, vectors), None, 4, 0).clusters.labels[:-1]
    assert (labels.reshape(20, 4) == labels[:4]).all() and len(set(labels)) == 4


def test_a_source_says_what_it_needs(planted):
    with pytest.raises(broaden.InputError, match="needs item vectors"):
        broaden.fit(planted, similarity="vectors")

"""Each method against its definition, written plainly."""

from itertools import combinations

import numpy as np
import pyarrow as pa
import pytest
from scipy.optimize import minimize
from support.lists import candidates, cosines, items_of, steep

import broaden
from broaden._numeric.pool import Pool
from broaden.similarity.clusters import Clusters
from broaden.variety import clusdiv, profile

N = 6
seeds = pytest.mark.parametrize("seed", range(6))


def case(seed, count=40, width=12):
    """Falling scores, the relevance that they stand for, vectors and their cosines."""
    rng = np.random.default_rng(seed)
    scores, vectors = -np.sort(-rng.random(count)), rng.normal(0.3, 1, (count, width))
    return scores, (scores - scores[0]) / scores.std(), vectors, cosines(vectors)


def greedily(gain, count, n=N):
    taken = []
    while len(taken) < n:
        taken.append(max((k for k in range(count) if k not in taken), key=lambda k: gain(k, taken)))
    return taken


@seeds
def test_mmr(seed):
    scores, relevance, vectors, similar = case(seed)
    expected = greedily(lambda k, taken: relevance[k] - 3 * max(similar[k, taken], default=0), 40)
    assert broaden.diversify(scores, vectors, N, "mmr", weight=3).tolist() == expected


@seeds
def test_max_sum(seed):
    scores, relevance, vectors, similar = case(seed)
    expected = greedily(lambda k, taken: relevance[k] - 1.5 * similar[k, taken].sum(), 40)
    assert broaden.diversify(scores, vectors, N, "max-sum", weight=1.5).tolist() == expected


@seeds
@pytest.mark.parametrize("variety", [0.1, 0.5, 0.9])
@pytest.mark.parametrize("by_genre", [False, True])
def test_the_default_rule(seed, variety, by_genre):
    scores, _, vectors, similar = case(seed, 36)
    about = {"vectors": vectors}
    if by_genre:
        vectors = (vectors > np.sort(vectors)[:, -4:-3]).astype(float)
        genres = ["|".join(f"g{genre}" for genre in np.flatnonzero(own)) for own in vectors]
        about = {"items": pa.table({"item": range(36), "genres": genres}), "similarity": "categories"}
        similar = cosines(vectors)
    scores, owned, users = scores[:30], np.arange(30, 36), np.arange(1, 7)
    history = pa.table(
        {"user": [f"u{k}" for count in users for k in range(count)], "item": owned.repeat(users)}
    )
    relevance = steep((scores - scores[0]) / scores.std())
    standing = 1 - relevance / relevance[-1] + 1 / 30
    units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    taste = users**-0.5 @ units[owned]
    likeness = units @ taste / np.linalg.norm(taste)
    spread = min(np.delete(similar[:3, :30].ravel(), [0, 31, 62]).std(), 0.25)
    weight = 1.8 * variety / (1.1 - variety) / spread

    def gain(k, taken):
        if not taken:
            return relevance[k]
        sameness = similar[k, taken].sum() / len(taken) ** 0.9
        return relevance[k] - 0.3 / standing[k] + weight * (0.45 * likeness[k] - sameness)

    lists = broaden.rerank(candidates(scores, "u0"), history, n=N, variety=variety, **about)
    assert items_of(lists) == greedily(gain, 30)


@pytest.mark.parametrize("method", ["mmr", "dpp"])
@pytest.mark.parametrize(("count", "width", "n"), [(50, 300, 10), (700, 40, 15)])
def test_a_large_pool_that_is_searched_lazily_gives_the_plain_list(method, count, width, n):
    scores, relevance, vectors, similar = case(count, count, width)
    relevance *= scores.std() / scores[:100].std()

    def gain(k, taken):
        if method == "mmr":
            return relevance[k] - 60 * max(similar[k, taken], default=0)
        return relevance[k] + 60 * np.linalg.slogdet(similar[np.ix_([*taken, k], [*taken, k])])[1]

    assert broaden.diversify(scores, vectors, n, method, weight=60).tolist() == greedily(gain, count, n)


@seeds
@pytest.mark.parametrize("variety", [0.2, 0.5, 0.9])
def test_cover(seed, variety):
    _, noise, vectors, similar = case(seed, width=32)
    scores, units = noise + 30 * similar.mean(axis=0), vectors / np.linalg.norm(vectors, axis=1)[:, None]
    ranks = np.argsort(np.argsort(-scores)) + 1
    lead = (scores - scores.min()) / (40 * np.median(np.diff(np.sort(scores))))
    relevance, topical = lead + 3 / ranks, np.minimum(lead / lead.mean(), 1)
    alike = np.maximum(cosines(units - 0.95 * units.mean(axis=0)), 0) ** 2
    vagueness = max(np.corrcoef(scores, similar.mean(axis=0))[0, 1], 0) ** 2

    def gain(k, taken):
        uncovered = np.prod(1 - alike[taken], axis=0)
        coverage = (
            (0.05 + vagueness * topical[k]) * uncovered[k] * (alike[k] @ uncovered) / alike.sum(axis=1).max()
        )
        return relevance[k] + (4.8 * variety / (1.1 - variety) * coverage if taken else 0)

    assert broaden.diversify(scores, vectors, N, "cover", variety).tolist() == greedily(gain, 40)


@pytest.mark.parametrize("method", ["max-sum", "mmr", "dpp", "cover"])
def test_twins_do_not_open_a_list(method):
    twins = [[1, 0], [1, 0], [0, 1]]
    assert broaden.diversify([0.9, 0.89, 0.88], twins, 3, method, 1).tolist() == [0, 2, 1]
    assert 3 in broaden.diversify([0.9, 0.9, 0.9, 0.89], [[1, 0], *twins], 3, method, 0.3)


@seeds
def test_greedy_looks_only_within_its_bound(seed):
    scores, relevance, vectors, similar = case(seed)
    expected = greedily(
        lambda k, taken: relevance[k] + 8 * (1 - similar[k, taken]).sum() / max(len(taken), 1), 15
    )
    assert broaden.diversify(scores, vectors, N, "greedy", weight=8, bound=15).tolist() == expected


@seeds
def test_dpp(seed):
    scores, relevance, vectors, similar = case(seed)

    def gain(k, taken):
        return relevance[k] + 2 * np.linalg.slogdet(similar[np.ix_([*taken, k], [*taken, k])])[1]

    assert broaden.diversify(scores, vectors, N, "dpp", weight=2).tolist() == greedily(gain, 40)


def test_dpp_fills_the_list_by_score_once_the_rank_runs_out():
    vectors = np.eye(2)[[0, 0, 0, 0, 0, 0, 1, 1]]
    assert broaden.diversify(np.arange(8, 0, -1), vectors, 5, "dpp", 0.9).tolist() == [0, 6, 1, 2, 3]


@seeds
def test_topic(seed):
    scores, _, vectors, similar = case(seed, 30)

    def gain(k, taken, theta=0.75):
        left = [other for other in range(30) if other not in taken]
        by_dissimilarity = sum(similar[other, taken].sum() < similar[k, taken].sum() for other in left)
        return -((1 - theta) * k + theta * by_dissimilarity)

    assert broaden.diversify(scores, vectors, N, "topic", weight=3).tolist() == greedily(gain, 30)


def test_topic_prefers_categories_to_vectors():
    items = pa.table({"item": range(6), "genre": list("aaaabc")})
    lists = broaden.rerank(
        candidates(range(6, 0, -1)), None, items, np.ones((6, 2)), n=3, method="topic", variety=1
    )
    assert items_of(lists) == [0, 4, 5]


@seeds
def test_calibrated(seed):
    scores, relevance, _, _ = case(seed, 30)
    rng = np.random.default_rng(seed)
    genres = [rng.choice(5, rng.integers(1, 4), replace=False) for _ in range(40)]
    shares = np.array([np.bincount(own, minlength=5) / len(own) for own in genres])
    items = pa.table({"item": range(40), "genres": ["|".join(f"g{g}" for g in own) for own in genres]})
    history, wanted = pa.table({"user": ["u"] * 3, "item": [30, 31, 32]}), shares[30:33].mean(axis=0)

    def gain(k, taken):
        listed, has = 0.99 * shares[[*taken, k]].mean(axis=0) + 0.01 * wanted, wanted > 0
        return relevance[k] - 9 * (wanted[has] * np.log(wanted[has] / listed[has])).sum()

    lists = broaden.rerank(candidates(scores), history, items, n=N, method="calibrated", weight=9)
    assert items_of(lists) == greedily(gain, 30)


@seeds
def test_profile(seed):
    scores, relevance, vectors, similar = case(seed, 50)
    scores, owned = scores[:38], list(range(38, 50))
    relevance = (scores - scores[0]) / scores.std()
    centres = [owned[0]]
    while len(centres) < profile.PARTS:
        centres.append(min(owned, key=lambda item: similar[item, centres].max()))
    parts = [
        [item for item in owned if similar[item, centres].argmax() == part] for part in range(len(centres))
    ]
    part_of = [np.argmax([similar[k, part].mean() for part in parts]) for k in range(38)]
    expected = greedily(lambda k, taken: relevance[k] - 2 * sum(part_of[t] == part_of[k] for t in taken), 38)
    history = pa.table({"user": ["u"] * 12, "item": owned})
    lists = broaden.rerank(candidates(scores), history, vectors=vectors, n=N, method="profile", weight=2)
    assert items_of(lists) == expected


@seeds
def test_quadratic_rounds_the_relaxed_optimum(seed):
    scores, relevance, vectors, similar = case(seed, 20)
    solved = minimize(
        lambda y: y @ similar @ y - relevance @ y,
        np.full(20, N / 20),
        bounds=[(0, 1)] * 20,
        constraints={"type": "eq", "fun": lambda y: y.sum() - N},
        tol=1e-10,
    ).x
    picks = broaden.diversify(scores, vectors, N, "quadratic", weight=2)
    assert solved[picks].min() >= np.delete(solved, picks).max() - 0.03


@pytest.mark.parametrize("method", ["max-sum", "quadratic", "dpp"])
def test_objectives_come_near_brute_force(method):
    closed = []
    for seed in range(15):
        scores, relevance, vectors, similar = case(seed, 11)

        def objective(chosen, relevance=relevance, similar=similar):
            pairs = similar[np.ix_(chosen, chosen)]
            if method == "dpp":
                return relevance[chosen].sum() + 3 * np.linalg.slogdet(pairs)[1]
            return relevance[chosen].sum() - 3 * np.triu(pairs, 1).sum()

        every = sorted(objective(list(chosen)) for chosen in combinations(range(11), 4))
        found = objective(broaden.diversify(scores, vectors, 4, method, weight=3))
        closed.append((found - np.mean(every)) / (every[-1] - np.mean(every)))
    assert np.median(closed) > 0.97 and min(closed) > 0.6


def plain_clusdiv(labels, similar, n, cap):
    members = [[k for k in range(len(labels)) if labels[k] == c] for c in range(len(similar))]
    slots = [sum(k < n for k in own) for own in members]
    for a in range(len(similar)):
        while slots[a] > cap:
            free = [b for b in range(len(similar)) if slots[b] < min(cap, len(members[b]))]
            if not free:
                break
            slots[a] -= 1
            slots[max(free, key=lambda b: (1 - similar[a, b]) / (slots[b] + 1))] += 1
    return sorted(k for own, count in zip(members, slots, strict=True) for k in own[:count])


def run_clusdiv(labels, similar, n, cap):
    clusters = Clusters(np.array(labels, np.int32), np.array(similar, np.float32))
    pool = Pool(np.arange(len(labels), dtype=np.int32)[None], None, np.array([len(labels)], np.int32))
    return sorted(clusdiv.allotted(clusdiv.shortlists(pool, clusters, n), clusters, cap)[0].tolist())


def test_clusdiv_by_hand():
    # Cluster 0 gives up two slots: to 2 (0.9 against 0.5), and then to 1 (0.5 against 0.9 / 2).
    similar = [[1, 0.5, 0.1], [0.5, 1, 0.3], [0.1, 0.3, 1]]
    assert run_clusdiv([0, 0, 0, 0, 1, 1, 2, 2], similar, 4, 2) == [0, 1, 4, 6]


@pytest.mark.parametrize("seed", range(20))
def test_clusdiv(seed):
    rng = np.random.default_rng(seed)
    labels, similar = (
        rng.choice(6, 30, p=rng.dirichlet(np.ones(6) / 2)),
        rng.random((6, 6)).astype(np.float32),
    )
    for cap in (1, 2, 4, 10):
        assert run_clusdiv(labels, similar, 10, cap) == plain_clusdiv(labels, similar, 10, cap)


def test_clusdiv_reaches_past_the_usual_pool():
    rng = np.random.default_rng(0)
    users = np.concatenate([rng.integers(0, 40, 30_000), np.full(30, 40), np.arange(41, 44).repeat(10)])
    items = np.concatenate([rng.integers(0, 1500, 30_000), np.arange(30), np.arange(1500, 1530)])
    model = broaden.fit(
        pa.table({"user": users, "item": items}),
        "popular",
        vectors=np.eye(2)[np.arange(1530) // 1500],
        clusters=2,
    )
    assert sum(item >= 1500 for item in items_of(model.recommend(40, 4, cluster_cap=2))) == 2


def test_random_draws_evenly_from_the_bound():
    scores, _, vectors, _ = case(0)
    draws = np.concatenate(
        [broaden.diversify(scores, vectors, 5, bound=10, seed=seed) for seed in range(400)]
    )
    counts = np.bincount(draws)
    assert len(counts) == 10 and counts.min() > 160 and counts.max() < 240


def test_the_default_leaves_no_near_duplicates():
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(200, 48)).repeat(3, axis=0) + rng.normal(0, 0.2, (600, 48))
    picks = broaden.diversify(np.linspace(1, 0, 600) ** 9, vectors, variety=0.5)
    assert np.triu(cosines(vectors[picks]), 1).max() < 0.7

"""The untuned default predictor beside implicit's ALS and item kNN, each tuned on validation data.

A random 20% of each data set is the test split, and 20% of the rest the validation split. Every contender
learns from the same weights and ranks the whole catalogue, seen items aside.
"""

import tempfile
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import real_data
from benchmarks.harness import ONE_BLAS_THREAD, Figures, contend, print_table

JOBS = "ml-100k", "ml-1m", "online-retail"
N = 20
TEST_USERS, VALIDATION_USERS = 10_000, 2_000
# ALS is searched from the best of the starts, a step at a time, until no neighbouring setting is better.
ALS_NAMES = "factors", "regularization", "alpha"
ALS_STARTS = [(128, 10, 2), (128, 30, 4), (128, 100, 10), (128, 100, 40), (32, 30, 4)]
ALS_STEPS = [(2, 1, 1), (1, 3, 1), (1, 1, 3), (1, 3, 3)]
MOST_FACTORS = 512
KNN_GRID = [{"kind": kind, "K": k} for kind, k in product(("Cosine", "TFIDF", "BM25"), (20, 100, 500))]


def implicit_lists(path: str, grid: list[dict[str, Any]]) -> Figures:
    """Runs in the peers' environment: the lists under each setting."""
    from implicit import als, nearest_neighbours
    from scipy.sparse import csr_matrix

    arrays = np.load(path)
    users = arrays["users"]
    seen = csr_matrix((arrays["weights"], arrays["items"], arrays["offsets"]), tuple(arrays["shape"]), float)
    liked = seen.multiply(seen > 0).tocsr()
    histories = seen[users]
    histories.data = histories.data.clip(1e-9)  # a dislike adds nothing, and still counts as seen
    lists = []
    for setting in grid:
        if "kind" in setting:
            model = getattr(nearest_neighbours, setting["kind"] + "Recommender")(K=setting["K"])
        else:
            model = als.AlternatingLeastSquares(**setting, random_state=0)
        model.fit(liked, show_progress=False)
        lists.append(model.recommend(users, histories, N=N)[0])
    return {"lists": lists}


def ndcg(split: Any, users: np.ndarray, lists: Any) -> np.ndarray:
    from broaden.metrics import Hits

    return Hits.of(np.asarray(lists, np.int32), split.relevant.take(users)).ndcg()


def ours(split: Any, users: np.ndarray, **options: Any) -> np.ndarray:
    import broaden

    model = broaden.fit(split.train, **options)
    return ndcg(split, users, model._fitted.lists(split.train.histories.take(users), n=N).items)


def peers(split: Any, users: np.ndarray, grid: list[dict[str, Any]]) -> list[np.ndarray]:
    train = split.train.histories
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "train.npz")
        arrays = {"offsets": train.offsets, "items": train.items, "weights": train.weights}
        np.savez(path, users=users, shape=(len(train), train.n_items), **arrays)
        found = contend(implicit_lists, "classic", ONE_BLAS_THREAD, path=path, grid=grid)
    return [ndcg(split, users, lists) for lists in found["lists"]]


def best_als(split: Any, users: np.ndarray) -> dict[str, Any]:
    def setting(values: tuple) -> dict[str, Any]:
        return dict(zip(ALS_NAMES, (int(values[0]), *values[1:]), strict=True))

    found: dict[tuple, float] = {}
    new = ALS_STARTS
    while new:
        found |= zip(new, map(np.mean, peers(split, users, list(map(setting, new)))), strict=True)
        best = max(found, key=found.__getitem__)
        around = [
            tuple(np.round(best * np.power(step, way), 2).tolist())
            for step in ALS_STEPS
            for way in (1.0, -1.0)
        ]
        new = [each for each in around if each not in found and 4 <= each[0] <= MOST_FACTORS]
    return setting(best)


def row(name: str, data: Path) -> list[str]:
    from broaden.evaluation.splits import random_split
    from broaden.metrics import compare

    test = random_split(real_data.read(name, data), seed=0)
    validation = random_split(test.train, seed=1)
    users, judges = test.users(TEST_USERS), validation.users(VALIDATION_USERS)
    knn = KNN_GRID[np.argmax([values.mean() for values in peers(validation, judges, KNN_GRID)])]
    chosen = [best_als(validation, judges), knn]
    default, rivals = ours(test, users), peers(test, users, chosen)
    gain = compare(max(rivals, key=np.mean), default).change
    return [
        name,
        f"{default.mean():.4f}",
        *(
            f"{values.mean():.4f} ({', '.join(str(value).removesuffix('.0') for value in setting.values())})"
            for values, setting in zip(rivals, chosen, strict=True)
        ),
        f"{gain.value:+.1%} ({gain.low:+.1%} to {gain.high:+.1%})",
        f"{ours(test, users, predictor='popular').mean():.4f}",
    ]


def run(data: Path, *names: str) -> None:
    header = [
        f"nDCG@{N}",
        "Default",
        "implicit ALS (factors, λ, α)",
        "implicit kNN (kind, K)",
        "Over the better of the two (95%)",
        "popular",
    ]
    print_table(header, (row(name, data) for name in names or JOBS))

import numpy as np

from benchmarks.contenders import ALS, K, N, pairs_of, ratings
from benchmarks.harness import Figures, timed


def _matrix(folder: str):
    from scipy.sparse import csr_matrix

    train = ratings(folder)
    return csr_matrix((np.ones(len(train["user"]), np.float32), (train["user"], train["item"])))


def _lists(model, matrix) -> np.ndarray:
    return model.recommend(np.arange(matrix.shape[0]), matrix, N)[0]


def _als(matrix):
    from implicit.cpu.als import AlternatingLeastSquares

    # implicit's alpha is the whole confidence of a liking, where ours is the part above 1.
    model = AlternatingLeastSquares(
        ALS["factors"], ALS["regularisation"], 1 + ALS["confidence"], iterations=ALS["rounds"], random_state=0
    )
    model.fit(matrix, show_progress=False)
    return model


def als_fit(folder: str) -> Figures:
    matrix = _matrix(folder)
    seconds, model = timed(lambda: _als(matrix))
    return {"seconds": seconds, "lists": pairs_of(_lists(model, matrix))}


def als_lists(folder: str) -> Figures:
    matrix = _matrix(folder)
    model = _als(matrix)
    seconds, lists = timed(lambda: _lists(model, matrix), runs=10)
    return {"seconds": seconds, "lists": pairs_of(lists)}


def similarity_fit(folder: str) -> Figures:
    from implicit.nearest_neighbours import CosineRecommender

    matrix, model = _matrix(folder).astype(np.float64), CosineRecommender(K + 1)  # it counts the item itself
    seconds, _ = timed(lambda: model.fit(matrix, show_progress=False))
    return {"seconds": seconds, "lists": pairs_of(_lists(model, matrix))}

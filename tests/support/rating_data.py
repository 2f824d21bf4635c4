"""Small data sets and histories for the tests of the rating and factor predictors."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

import broaden
from broaden.io.history import histories_of
from broaden.io.interactions import read_dataset


def fitted(data, name=None, **params):
    """The predictor of a model that is fitted as users do."""
    return broaden.fit(data, name, **params).predictor


def dataset_of(matrix):
    """From users × items with NaN for no rating. The first row is full, so that codes are positions."""
    matrix = np.asarray(matrix, float)
    assert not np.isnan(matrix[0]).any() and not np.isnan(matrix).all(axis=1).any()
    users, items = np.nonzero(~np.isnan(matrix))
    return read_dataset(pa.table({"user": users, "item": items, "rating": matrix[users, items]}))


def random_ratings(users, items, density, seed=0, lowest=1, highest=5):
    """Ratings that are not whole numbers, so that similarities do not tie."""
    rng = np.random.default_rng(seed)
    matrix = rng.uniform(lowest, highest, (users, items)).astype(np.float32).astype(float)
    missing = rng.random(matrix.shape) > density
    missing[0] = missing[:, 0] = False
    return np.where(missing, np.nan, matrix)


def likings_only(planted):
    table = planted.filter(pa.array(np.array(planted["rating"]) >= 4))
    return read_dataset(table.select(["user", "item"]))


def as_visitors(histories):
    return replace(histories, users=np.full(len(histories), -1, np.int32))


def scores_of(predictor, histories):
    return predictor.score(histories).matrix(histories.n_items)


def predict_all(predictor, histories):
    rows, items = np.divmod(np.arange(len(histories) * histories.n_items), histories.n_items)
    return predictor.predict(histories, rows, items).reshape(len(histories), -1)


def best_groups(predictor, data, history, n=10):
    """The planted taste groups of the best unseen items."""
    history = histories_of(history, data)
    scores = scores_of(predictor, history)[0]
    scores[history.items] = -np.inf
    best = np.argsort(-scores, kind="stable")[:n]
    assert np.isfinite(scores[best]).all()
    return np.array([int(item[1:]) % 5 for item in data.items.texts(best.astype(np.int32))])

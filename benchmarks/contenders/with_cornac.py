import numpy as np

from benchmarks.contenders import EASE_REGULARISATION, SVD, N, held_out_pairs, pairs_of, ratings
from benchmarks.harness import Figures, timed


def _dataset(folder: str, rated: bool):
    from cornac.data import Dataset

    user, item, rating = ratings(folder).values()
    users, items = ({code: code for code in range(codes.max() + 1)} for codes in (user, item))
    triples = (
        user.astype(np.int64),
        item.astype(np.int64),
        rating.astype(float) if rated else np.ones(len(user)),
    )
    return Dataset(len(users), len(items), users, items, triples)


def svd_fit(folder: str) -> Figures:
    from cornac.models import MF

    data = _dataset(folder, rated=True)
    # With a seed, Cornac would use one thread.
    options = {"k": SVD["factors"], "max_iter": SVD["epochs"], "learning_rate": 0.01, "lambda_reg": 0.04}
    seconds, model = timed(lambda: MF(**options).fit(data))
    pairs = zip(*held_out_pairs(folder), strict=True)
    return {"seconds": seconds, "predictions": [float(model.rate(user, item)) for user, item in pairs]}


def ease_fit(folder: str) -> Figures:
    from cornac.models import EASE

    data = _dataset(folder, rated=False)
    seconds, model = timed(lambda: EASE(lamb=EASE_REGULARISATION, posB=False, verbose=False).fit(data))
    lists = []
    for user in range(data.num_users):
        scores = np.ravel(model.score(user))
        scores[data.matrix[user].indices] = -np.inf
        lists.append(np.argsort(-scores)[:N])
    return {"seconds": seconds, "lists": pairs_of(np.array(lists))}

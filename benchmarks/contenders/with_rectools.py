from pathlib import Path

import numpy as np

from benchmarks.contenders import EASE_REGULARISATION, N, ratings
from benchmarks.harness import Figures, timed


def _frame(folder: str, part: str):
    import pandas as pd

    frame = pd.DataFrame(ratings(folder, part)).rename(columns={"user": "user_id", "item": "item_id"})
    relevant = frame if part == "train" else frame[frame.rating >= 4]
    return relevant[["user_id", "item_id"]].astype(np.int64).assign(weight=1.0, datetime=pd.Timestamp(0))


def _fitter(folder: str):
    from rectools.dataset import Dataset
    from rectools.models import EASEModel

    data = Dataset.construct(_frame(folder, "train"))
    return data, lambda: EASEModel(EASE_REGULARISATION).fit(data)


def _lists(model, data):
    return model.recommend(data.user_id_map.external_ids, data, N, filter_viewed=True)


def _pairs(lists) -> np.ndarray:
    return lists[["user_id", "item_id"]].to_numpy()


def _measurer(folder: str):
    """The item distances are worked out ahead, which is RecTools' fastest way."""
    from rectools.metrics import NDCG, IntraListDiversity, MeanInvUserFreq, calc_metrics
    from rectools.metrics.distances import PairwiseDistanceCalculator

    train, held_out = _frame(folder, "train"), _frame(folder, "held_out")
    user, item, rating = ratings(folder).values()
    vectors = np.zeros((item.max() + 1, user.max() + 1), np.float32)
    vectors[item, user] = rating
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)
    distances = 1 - vectors @ vectors.T

    class Cosine(PairwiseDistanceCalculator):
        def _get_distances_for_item_pairs(self, items_0, items_1):
            return distances[np.asarray(items_0, int), np.asarray(items_1, int)]

    metrics = {
        "nDCG": NDCG(N, divide_by_achievable=True),
        "ild": IntraListDiversity(N, Cosine()),
        "novelty": MeanInvUserFreq(N),
    }
    return lambda lists: calc_metrics(metrics, lists, held_out, train)


def ease_fit(folder: str) -> Figures:
    data, fit = _fitter(folder)
    seconds, model = timed(fit, runs=3)
    return {"seconds": seconds, "lists": _pairs(_lists(model, data))}


def ease_lists(folder: str) -> Figures:
    data, fit = _fitter(folder)
    model = fit()
    seconds, lists = timed(lambda: _lists(model, data), runs=3)
    return {"seconds": seconds, "lists": _pairs(lists)}


def metrics(folder: str) -> Figures:
    import pandas as pd

    user, item = np.load(Path(folder, "lists.npy")).T
    lists = pd.DataFrame({"user_id": user, "item_id": item, "rank": np.arange(len(user)) % N + 1})
    seconds, values = timed(lambda: _measurer(folder)(lists), runs=3)
    return {"seconds": seconds, "metrics": {name: float(value) for name, value in values.items()}}

from pathlib import Path

import numpy as np

from benchmarks.contenders import ALS, EASE_REGULARISATION, KNN_USERS, SVD, K, N, held_out_pairs, ratings
from benchmarks.harness import Figures, timed

_KNN = {"k": K, "measure": "centred-cosine"}  # LensKit's measure
# A job's name: the predictor, whether it sees the ratings, and its parameters.
SETUPS = {
    "svd": ("svd", True, SVD),
    "als": ("als", False, ALS),
    "ease": ("ease", False, {"regularisation": EASE_REGULARISATION}),
    "item-links": ("item-knn", False, {"k": K}),
    "item-knn": ("item-knn", True, _KNN),
    "user-knn": ("user-knn", True, _KNN),
}


def _table(folder: str, rated: bool):
    import pyarrow as pa

    return pa.table(ratings(folder)).drop_columns([] if rated else ["rating"])


def _pairs(lists) -> np.ndarray:
    return np.column_stack([lists["user"].to_numpy(), lists["item"].to_numpy()])


def _model(folder: str, setup: str):
    import broaden

    name, rated, parameters = SETUPS[setup]
    return broaden.fit(_table(folder, rated), name, **parameters)


def fit(folder: str, setup: str) -> Figures:
    """The predictor alone, from loaded data, as the peers are timed."""
    from broaden.io.interactions import read_dataset
    from broaden.predictors import fit_predictor

    name, rated, parameters = SETUPS[setup]
    data = read_dataset(_table(folder, rated))
    seconds = timed(lambda: fit_predictor(data, name, **parameters))[0]
    model = _model(folder, setup)
    if not rated:
        return {"seconds": seconds, "lists": _pairs(model.recommend(n=N))}
    return {"seconds": seconds, "predictions": model.predict(*held_out_pairs(folder))}


def knn_lists(folder: str, kind: str) -> Figures:
    model = _model(folder, kind)
    seconds = timed(lambda: model.recommend(np.arange(KNN_USERS), n=N))[0]
    return {"seconds": seconds, "predictions": model.predict(*held_out_pairs(folder, KNN_USERS))}


def lists(folder: str, setup: str) -> Figures:
    model = _model(folder, setup)
    seconds, table = timed(lambda: model.recommend(n=N), runs=10)
    return {"seconds": seconds, "lists": _pairs(table)}


def _measurer(folder: str, model):
    """For a stack of lists in the model's codes."""
    import pyarrow as pa

    from broaden import metrics
    from broaden.io.interactions import read_against, read_dataset

    data = read_dataset(_table(folder, rated=True))  # the same rows as the model's, so the same codes
    users, held_out = read_against(pa.table(ratings(folder, "held_out")), data)
    relevant = held_out.where(held_out.ratings >= 4).take(users.encode(model.data.users.values)).preferences()
    distances = metrics.Distances.of_behaviour(data.histories)

    def measure(stack: np.ndarray) -> list[dict[str, float]]:
        information = metrics.self_information(*metrics.audience(data.histories))
        ilds = distances.within(stack).ild
        return [
            {
                "nDCG": float(np.nanmean(metrics.Hits.of(codes, relevant).ndcg())),
                "ild": float(np.nanmean(ild)),
                "novelty": float(np.nanmean(metrics.list_mean(metrics.per_slot(codes, information)))),
            }
            for codes, ild in zip(stack, ilds, strict=True)
        ]

    return measure


def metrics(folder: str) -> Figures:
    """Also leaves the lists in the folder, for the peer to measure."""
    model = _model(folder, "ease")
    np.save(Path(folder, "lists.npy"), _pairs(model.recommend(n=N)))
    codes = model._fitted.lists(model.data.histories, n=N).items
    seconds, values = timed(lambda: _measurer(folder, model)(codes[None]))
    return {"seconds": seconds, "metrics": values[0]}

import os
from functools import partial

import numpy as np

from benchmarks.contenders import ALS, KNN_USERS, K, N, held_out_pairs, ratings
from benchmarks.harness import Figures, timed


def _dataset(folder: str, rated: bool):
    import pandas as pd
    from lenskit.data import from_interactions_df

    frame = pd.DataFrame(ratings(folder)).rename(columns={"user": "user_id", "item": "item_id"})
    return from_interactions_df(frame if rated else frame.drop(columns="rating"))


def _knn(kind: str):
    from lenskit.knn import ItemKNNScorer, UserKNNScorer

    return {"item-knn": ItemKNNScorer, "user-knn": UserKNNScorer}[kind](max_nbrs=K)


def _pipeline(scorer, data):
    from lenskit import topn_pipeline

    pipeline = topn_pipeline(scorer)
    pipeline.train(data)
    return pipeline


def _predictions(folder: str, scorer, data) -> np.ndarray:
    from lenskit import predict
    from lenskit.data import ItemList
    from lenskit.pipeline import predict_pipeline

    pipeline = predict_pipeline(scorer)
    pipeline.train(data)
    users, items = held_out_pairs(folder, KNN_USERS)
    asked = {user: ItemList(item_ids=items[users == user]) for user in np.unique(users).tolist()}
    return np.concatenate([predict(pipeline, user, its).scores() for user, its in asked.items()]).clip(1, 5)


def knn_lists(folder: str, kind: str) -> Figures:
    from lenskit import batch

    scorer, data = _knn(kind), _dataset(folder, rated=True)
    recommend = partial(batch.recommend, _pipeline(scorer, data), list(range(KNN_USERS)), N)
    seconds = min(timed(partial(recommend, n_jobs=jobs), 2, 3)[0] for jobs in {1, os.cpu_count()})
    return {"seconds": seconds, "predictions": _predictions(folder, scorer, data)}


def als_fit(folder: str) -> Figures:
    from lenskit.als import ImplicitMFScorer

    data = _dataset(folder, rated=False)
    scorer = ImplicitMFScorer(
        embedding_size=ALS["factors"],
        epochs=ALS["rounds"],
        regularization=ALS["regularisation"],
        weight=ALS["confidence"],
    )
    return {"seconds": timed(lambda: scorer.train(data), runs=2)[0]}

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


def knn_lists(folder: str, kind: str) -> Figures:
    from lenskit import batch, predict, topn_pipeline
    from lenskit.data import ItemList
    from lenskit.knn import ItemKNNScorer, UserKNNScorer

    scorer = {"item-knn": ItemKNNScorer, "user-knn": UserKNNScorer}[kind](max_nbrs=K)
    pipeline = topn_pipeline(scorer, predicts_ratings=True)
    pipeline.train(_dataset(folder, rated=True))
    recommend = partial(batch.recommend, pipeline, list(range(KNN_USERS)), N)
    seconds = min(timed(partial(recommend, n_jobs=jobs), runs=2)[0] for jobs in {1, os.cpu_count()})
    users, items = held_out_pairs(folder, KNN_USERS)
    asked = {user: ItemList(item_ids=items[users == user]) for user in np.unique(users).tolist()}
    predictions = np.concatenate([predict(pipeline, user, its).scores() for user, its in asked.items()])
    return {"seconds": seconds, "predictions": predictions.clip(1, 5)}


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


def similarity_fit(folder: str) -> Figures:
    from lenskit.knn import ItemKNNScorer

    data = _dataset(folder, rated=True)
    return {"seconds": timed(lambda: ItemKNNScorer(max_nbrs=K).train(data), runs=3)[0]}

"""Broaden the lists of Surprise's SVD.  Usage: python rerank_surprise.py RATINGS.csv"""

import sys

import pandas as pd
from surprise import SVD, Dataset, Reader

import broaden

ratings = pd.read_csv(sys.argv[1])[["user", "item", "rating"]]
held_out = ratings.sample(frac=0.2, random_state=0)
history = ratings.drop(held_out.index)

trainset = Dataset.load_from_df(history, Reader(rating_scale=(1, 5))).build_full_trainset()
svd = SVD(n_factors=20, random_state=0).fit(trainset)
unseen = [
    case for case in trainset.build_anti_testset() if case[0] <= 200
]  # Surprise scores a pair at a time

candidates = pd.DataFrame(
    [(p.uid, p.iid, p.est) for p in svd.test(unseen)], columns=["user", "item", "score"]
)
for name, dials in {"plain": {}, "broadened": {"variety": 0.2, "reach": 0.3}}.items():
    lists = broaden.rerank(candidates, history=history, n=10, min_score=3.5, **dials)
    found = broaden.audit(lists, history, held_out[held_out["user"] <= 200])
    print(f"{name}: ndcg {found['ndcg']:.3f} ild {found['ild']:.3f} coverage {found['coverage']:.3f}")

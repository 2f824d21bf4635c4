"""Broaden the lists of implicit's ALS.  Usage: python rerank_implicit.py RATINGS.csv"""

import sys

import numpy as np
import pandas as pd
from implicit.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix

import broaden

ratings = pd.read_csv(sys.argv[1])
likes = ratings[ratings["rating"] >= 4]
held_out = likes.sample(frac=0.2, random_state=0)
history = likes.drop(held_out.index)

rows, users = pd.factorize(history["user"])
columns, items = pd.factorize(history["item"])
matrix = csr_matrix((np.ones(len(history), np.float32), (rows, columns)))
als = AlternatingLeastSquares(factors=32, regularization=10, alpha=3, random_state=0)
als.fit(matrix, show_progress=False)
best, scores = als.recommend(np.arange(len(users)), matrix, N=200)

candidates = pd.DataFrame({"user": users.repeat(200), "item": items[best.ravel()], "score": scores.ravel()})
for name, dials in {"plain": {}, "broadened": {"variety": 0.2, "reach": 0.3}}.items():
    lists = broaden.rerank(candidates, history=history, n=10, **dials)
    found = broaden.audit(lists, history, held_out)
    print(f"{name}: ndcg {found['ndcg']:.3f} ild {found['ild']:.3f} coverage {found['coverage']:.3f}")

"""From a ratings file to diversified lists with pandas, implicit and pyversity: `script.py IN OUT`."""

import sys

import numpy as np
import pandas as pd
from implicit.cpu.als import AlternatingLeastSquares
from pyversity import diversify
from scipy.sparse import csr_matrix

ratings = pd.read_csv(sys.argv[1])
users, user_ids = pd.factorize(ratings.user)
items, item_ids = pd.factorize(ratings.item)
matrix = csr_matrix((np.ones(len(users), np.float32), (users, items)))
model = AlternatingLeastSquares(64, 60.0, 2.0, iterations=15, random_state=0)
model.fit(matrix, show_progress=False)
rows = []
for user, (pool, scores) in enumerate(
    zip(*model.recommend(np.arange(len(user_ids)), matrix, 100), strict=True)
):
    chosen = diversify(model.item_factors[pool], scores, 20, "mmr", 0.3).indices
    rows.append((np.full(20, user), pool[chosen], scores[chosen]))
user, item, score = map(np.concatenate, zip(*rows, strict=True))
lists = {
    "user": user_ids[user],
    "item": item_ids[item],
    "rank": np.arange(len(user)) % 20 + 1,
    "score": score,
}
pd.DataFrame(lists).to_csv(sys.argv[2], index=False)

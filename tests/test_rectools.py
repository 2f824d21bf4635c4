"""Our metrics against RecTools's, where the definitions coincide."""

import json
import os
import subprocess

import numpy as np
import pandas as pd
import pytest

import broaden

PEER = """
import json, numpy as np, pandas as pd
from rectools import metrics as m
from rectools.metrics.distances import PairwiseDistanceCalculator

lists, history, held = (pd.read_csv(f"{name}.csv") for name in ("lists", "history", "held"))
vectors = history.pivot(index="item_id", columns="user_id", values="rating").fillna(0)
vectors = vectors.div(np.linalg.norm(vectors, axis=1), axis=0)

class Cosine(PairwiseDistanceCalculator):
    def _get_distances_for_item_pairs(self, left, right):
        return 1 - (vectors.loc[left].to_numpy() * vectors.loc[right].to_numpy()).sum(axis=1)

wanted = {
    "ndcg": m.NDCG(10, divide_by_achievable=True),
    "precision": m.Precision(10),
    "recall": m.Recall(10),
    "f1": m.F1Beta(10),
    "hit_rate": m.HitRate(10),
    "novelty": m.MeanInvUserFreq(10),
    "ild": m.IntraListDiversity(10, Cosine()),
    "coverage": m.CatalogCoverage(10, normalize=True),
}
found = m.calc_metrics(wanted, lists, held[held.rating >= 4], history, catalog=history.item_id.unique())
print(json.dumps({name: float(value) for name, value in found.items()}))
"""


def test_audit_agrees_with_rectools(planted, tmp_path):
    python = os.environ.get("BROADEN_RECTOOLS_PYTHON")
    if not python:
        pytest.skip("set BROADEN_RECTOOLS_PYTHON to an interpreter that has RecTools")
    rng = np.random.default_rng(0)
    ratings = planted.to_pandas().drop(columns="time").rename(columns={"user": "user_id", "item": "item_id"})
    hidden = rng.random(len(ratings)) < 0.3
    history, held = ratings[~hidden], ratings[hidden]
    common = history.item_id.value_counts().index[:80]
    lists = pd.DataFrame(
        [
            {"user_id": user, "item_id": item, "rank": rank}
            for user in ratings.user_id.unique()
            for rank, item in enumerate(rng.choice(common, 10, replace=False), 1)
        ]
    )
    for name, table in {"lists": lists, "history": history, "held": held}.items():
        table.to_csv(tmp_path / f"{name}.csv", index=False)

    peer = subprocess.run([python, "-c", PEER], cwd=tmp_path, capture_output=True, text=True)
    assert peer.returncode == 0, peer.stderr
    theirs, ours = json.loads(peer.stdout), broaden.audit(lists, history, held)
    assert len(theirs) == 8
    assert {name: ours[name] for name in theirs} == pytest.approx(theirs, abs=1e-6)

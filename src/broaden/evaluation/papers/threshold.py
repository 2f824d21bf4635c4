"""Punyavathi & Jyothi: ranking by popularity above a threshold, on MovieLens 1M."""

from typing import Any

import numpy as np

from broaden import metrics
from broaden._numeric.sparse import Sparse
from broaden.data.settings import Settings
from broaden.evaluation.experiment import PROTOCOLS, Experiment
from broaden.evaluation.papers.claims import FAILED, HELD
from broaden.evaluation.papers.datasets import active_users, dataset_of, often_rated_items
from broaden.evaluation.splits import random_split
from broaden.model import fit

HIGH = 3.5
THRESHOLDS = [round(HIGH + step / 10, 1) for step in range(15)]
PRINTED = {
    "top 1, most popular": (0.82, 49),
    "top 1, long tail": (0.68, 695),
    "top 5, standard": (0.90, 350),
    "top 5, popularity, T_R = 3.5": (0.69, 1400),
}


def run_thresholds(ratings: Sparse) -> dict[str, Any]:
    """The paper's printed points beside ours, its threshold curve and its two claims."""
    ratings = ratings.where(often_rated_items(ratings, 100))
    data = dataset_of(ratings.where(active_users(ratings, 100)), HIGH)
    split = random_split(data, PROTOCOLS["held-out"].held_out)
    model = fit(split.train, predictor="item-knn", k=50, measure="cosine", min_support=0)
    experiment = Experiment(model._fitted, split)

    def measure(n: int, *choices: dict[str, Any]) -> list[dict[str, float]]:
        fixed = {"n": n, "min_score": HIGH, "reach_method": "popularity"}
        stack = experiment.held_out_lists([Settings.of({**fixed, **choice}) for choice in choices])
        return [
            {
                "precision": metrics.precision_in_top_n(lists, split.held_out.rated(), HIGH),
                "items": int(np.count_nonzero(metrics.exposure_counts(lists, len(data.items)))),
            }
            for lists in stack
        ]

    head, tail = measure(1, {"rank_threshold": HIGH, "key": "-popularity"}, {"rank_threshold": HIGH})
    standard, *curve = measure(5, {}, *({"rank_threshold": threshold} for threshold in THRESHOLDS))
    obtained = zip(PRINTED.items(), (head, tail, standard, curve[0]), strict=True)
    return {
        "table": [
            {"figure": name, "printed_precision": precision, "printed_items": items} | point
            for (name, (precision, items)), point in obtained
        ],
        "curve": [{"threshold": at} | point for at, point in zip(THRESHOLDS, curve, strict=True)],
        "claims": [
            _claim("Long-tail items are less accurate than popular ones, and more diverse", head, tail),
            _claim("Ranking by popularity trades precision for diversity", standard, curve[0]),
            _claim("A higher ranking threshold is less accurate and more diverse", curve[0], curve[-1]),
        ],
    }


def _claim(statement: str, before: dict[str, float], after: dict[str, float]) -> dict[str, str]:
    falls, rise = after["precision"] < before["precision"], after["items"] > before["items"]
    figures = (
        f"Precision {'falls' if falls else 'rises'} from {before['precision']:.1%} to "
        f"{after['precision']:.1%}, and the items listed {'rise' if rise else 'fall'} from "
        f"{before['items']:,} to {after['items']:,}"
    )
    return {"claim": statement, "verdict": HELD if falls and rise else FAILED, "figures": figures}

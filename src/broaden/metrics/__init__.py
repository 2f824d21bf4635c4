"""Metrics over lists in item codes: int32 arrays of users × N, best first and padded with -1.

Per-user metrics give one float a user, NaN for a user they cannot judge. The examples assume
`import broaden`, `import numpy as np` and `from broaden import metrics`.
"""

from broaden.metrics.accuracy import Hits, half_life_utility, precision_in_top_n
from broaden.metrics.distance import Distances, Diversity, z_diversity
from broaden.metrics.exposure import (
    coverage,
    entropy,
    evenness,
    exposure_counts,
    exposure_curve,
    overlap,
    seen_exposure,
)
from broaden.metrics.intervals import (
    Comparison,
    Estimate,
    at_loss,
    bootstrap,
    compare,
    gain_at_loss,
    resampled_means,
)
from broaden.metrics.novelty import (
    audience,
    in_popular_list,
    list_mean,
    long_tail,
    per_slot,
    self_information,
    unseen_share,
)
from broaden.metrics.ratings import rating_decisions, rating_errors, roc_curve
from broaden.metrics.subtopics import alpha_ndcg, subtopic_recall
from broaden.metrics.variety import barely_known, interests_covered

__all__ = [
    "Comparison",
    "Distances",
    "Diversity",
    "Estimate",
    "Hits",
    "alpha_ndcg",
    "at_loss",
    "audience",
    "barely_known",
    "bootstrap",
    "compare",
    "coverage",
    "entropy",
    "evenness",
    "exposure_counts",
    "exposure_curve",
    "gain_at_loss",
    "half_life_utility",
    "in_popular_list",
    "interests_covered",
    "list_mean",
    "long_tail",
    "overlap",
    "per_slot",
    "precision_in_top_n",
    "rating_decisions",
    "rating_errors",
    "resampled_means",
    "roc_curve",
    "seen_exposure",
    "self_information",
    "subtopic_recall",
    "unseen_share",
    "z_diversity",
]

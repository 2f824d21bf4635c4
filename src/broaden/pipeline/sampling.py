"""Picks the users on whom a calibration and shares are solved. A user's id alone decides."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import repeat

import numpy as np
import pyarrow as pa
import xxhash

from broaden._numeric.scores import Scores
from broaden.data.candidates import OutsideScores
from broaden.data.dataset import Dataset
from broaden.data.histories import Histories
from broaden.data.ids import Ids
from broaden.pipeline.requests import Requests
from broaden.pipeline.sources import GivenScores, PredictorScores, Source
from broaden.predictors import Predictor

SAMPLE = 16_000  # users on whom exposure is solved
SCALE_SAMPLE = 400  # and on whom the scales are measured
RULE_SAMPLE = 3000  # and on whom shares are solved
SAMPLE_ROWS = 2**24  # candidates
_SEED = 42  # as in Spark's xxhash64, so that a cluster picks the same sample

# From a number of users to their scores and histories.
Sample = Callable[[int], tuple[Source, Histories]]
_MOST_CANDIDATES = 2_000_000


def sample_order(users: Ids) -> np.ndarray:
    """Return a shuffle of the users that does not depend on the order in which they came."""
    texts = users.values.cast(pa.string()).view(pa.binary()).to_pylist()
    hashes = np.fromiter(map(xxhash.xxh64_intdigest, texts, repeat(_SEED)), np.uint64, len(texts))
    return np.argsort(hashes.view(np.int64))


def first_candidates(candidates: OutsideScores, count: int) -> OutsideScores:
    """Return the first `count` users in sample order, or fewer where their pools are deep."""
    rows = sample_order(candidates.users)[:count]
    fitting = np.searchsorted(np.diff(candidates.offsets)[rows].cumsum(), SAMPLE_ROWS, "right")
    return candidates.take(rows[: max(fitting, 1)])


def predictor_sample(predictor: Predictor, users: Ids, histories: Histories) -> Sample:
    return lambda count: (PredictorScores(predictor), histories.take(sample_order(users)[:count]))


def candidate_sample(candidates: OutsideScores, data: Dataset) -> Sample:
    """Return the sample of the candidates' users, with their histories in `data`."""

    def sample(count: int) -> tuple[Source, Histories]:
        first = first_candidates(candidates, count)
        return GivenScores.of(first), Requests.of_candidates(first, data).histories

    return sample


@dataclass(frozen=True, eq=False)
class KeptSample:
    """Some users' histories, with no ids; for a re-ranker, their candidates too."""

    histories: Histories
    scores: Scores | None

    @classmethod
    def of(cls, sample: Sample) -> "KeptSample":
        source, histories = sample(RULE_SAMPLE)
        histories = replace(histories, users=np.full(len(histories), -1, np.int32))
        if not isinstance(source, GivenScores):
            return cls(histories, None)
        rows = np.arange(max(int(np.searchsorted(source.scores.offsets, _MOST_CANDIDATES, "right")) - 1, 1))
        return cls(histories.take(rows), source.scores.take(rows))

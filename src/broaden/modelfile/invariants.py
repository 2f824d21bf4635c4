"""What must hold of each stored object, beyond the types and shapes in the schema."""

from typing import Any

import numpy as np
import pyarrow as pa

from broaden._numeric.sparse import Sparse
from broaden.data.catalogue import Catalogue
from broaden.data.clock import HALF_LIVES, Clock
from broaden.data.dataset import Dataset
from broaden.data.feedback import Feedback
from broaden.data.histories import Histories
from broaden.data.ids import Ids
from broaden.data.quantities import UsualQuantities
from broaden.data.totals import TOTALS, Totals
from broaden.data.trend import Trend
from broaden.pipeline.calibration import Calibration
from broaden.pipeline.fitted import Fitted
from broaden.pipeline.sampling import KeptSample
from broaden.pipeline.signals import RANKER_SIGNALS, Learned
from broaden.predictors.base import Predictor, RatingPredictor
from broaden.predictors.baselines import Popular
from broaden.predictors.blend import Blend, RatingBlend
from broaden.predictors.factors.als import Als
from broaden.predictors.factors.svd import Svd
from broaden.predictors.knn.item_knn import MOST_ITEMS, ItemKnn
from broaden.predictors.knn.neighbourhood import MEASURES, NORMALISATIONS, Neighbourhood
from broaden.predictors.learned import LearnedRelevance
from broaden.predictors.linear.ease import Ease
from broaden.predictors.next.links import Links
from broaden.predictors.next.predictor import Next
from broaden.predictors.next.repeats import REPEAT_SIGNALS
from broaden.predictors.next.signals import SIGNALS, Signals
from broaden.predictors.ratings import RatingScale
from broaden.reach.exposure import Exposure
from broaden.similarity.clusters import Clusters
from broaden.similarity.items import ItemSimilarity
from broaden.similarity.space import Space

_MOST_FEATURES = 2**27  # of a space, since each thread keeps a row this wide


def invariants(x: Any, users: int, items: int) -> list[Any]:
    """Return the conditions on an object whose own fields have been checked. Each must be true."""
    return _of_data(x, users, items) + _of_calibration(x, items) + _of_predictor(x, users, items)


def _of_data(x: Any, users: int, items: int) -> list[Any]:
    match x:
        case Sparse():
            return [_are_rows(x.offsets, x.columns, x.width)]
        case Histories():
            falls = np.flatnonzero(x.items[1:] <= x.items[:-1]) + 1
            return [
                x.n_items == items and len(x.users) == len(x),
                _are_rows(x.offsets, x.items, items),
                np.isin(falls, x.offsets).all(),  # only where a new row starts
            ]
        case Dataset():
            return [
                np.array_equal(x.histories.users, np.arange(users)),
                x.catalogue.size == items,
                x.catalogue.variants is None or x.catalogue.variants.size == len(x.items.aliases or ()),
            ]
        case Ids(aliases=aliases, alias_codes=codes):
            return [
                x.values.type in (pa.int64(), pa.string()) and not x.values.null_count,
                (aliases is None) == (codes is None),
                codes is None or (len(codes) == len(aliases or ()) and _are_positions(codes, len(x))),
            ]
        case Catalogue():
            return [
                not x.table.num_columns or x.table.num_rows == x.size,
                {x.title_column, x.category_column} <= {None, *x.table.column_names},
                x.vectors is None or len(x.vectors) == x.size,
            ]
        case Feedback():
            return [
                _finite(x.neutral, x.like_from, *x.scale or (), *x.event_weights.values()),
                x.neutral < x.like_from,
            ]
        case UsualQuantities():
            return [len(x.values) == len(x.items), x.default > 0, (x.values > 0).all()]
        case Totals(by_item=sums):
            return [x.users > 0, *(sums[k].dtype == np.float64 and sums[k].shape == (items,) for k in TOTALS)]
        case Trend():
            return [_finite(x.counts, x.now)]
        case Clock():
            return [0 < x.horizon < np.inf, x.best in range(len(HALF_LIVES))]
    return []


def _of_calibration(x: Any, items: int) -> list[Any]:
    match x:
        case Fitted():
            return [
                x.calibration.own_scores == (x.predictor is not None),
                all(isinstance(figure, float) for figure in x.confirmed.values()),
                x.settings({}),  # raises for a bad one
            ]
        case Calibration():
            return [
                _finite(x.score_spread.get(), x.similarity_spread.get()) and x.similarity_spread.get() > 0,
                (sample := x.sample.get()) is None or (sample.scores is None) == x.own_scores,
            ]
        case KeptSample(scores=None):
            return [(x.histories.users == -1).all()]
        case KeptSample(scores=scores) if scores is not None:
            return [
                (x.histories.users == -1).all() and len(scores) == len(x.histories),
                scores.values.dtype in (np.float32, np.float64) and scores.values.shape == scores.items.shape,
                _are_rows(scores.offsets, scores.items, items),
            ]
        case Learned():
            return [x.relevance.bounds.shape[1] == RANKER_SIGNALS, x.score_spread >= 0, x.unit > 0]
        case Exposure():
            return [_finite(x.table), x.offset > 0]
        case ItemSimilarity():
            return [len(x.families) in (0, items + 1)]
        case Space():
            heights = {len(x.table), len(x.features), len(x.neighbours)}
            return [heights <= {0, items + 1}, x.features.width <= _MOST_FEATURES]
        case Clusters():
            return [_are_positions(x.labels, len(x))]
    return []


def _of_predictor(x: Any, users: int, items: int) -> list[Any]:
    match x:
        case Popular():
            return [_finite(x.shares)]
        case Next():
            return [
                x.relevance.bounds.shape[1] == SIGNALS,
                x.repeats is None or x.repeats.bounds.shape[1] == REPEAT_SIGNALS,
            ]
        case Signals():
            return [0 <= x.base_weight <= 1]
        case Links():
            return [_are_rows(x.offsets, x.targets, items)]
        case LearnedRelevance():
            return [x.units.shape[1] == x.bounds.shape[1] + 1, _finite(x.units, x.outputs)]
        case Ease():
            return [
                x.n_items == items,
                _are_positions(x.items, items) and (np.diff(x.items) > 0).all(),
                0 <= x.usual_size <= 2 * len(x.items),
            ]
        case Als():
            return [
                len(x.user_factors) in (0, users),
                (x.spectrum > 0).all(),
                x.regularisation >= 0,
                x.confidence >= 0,
            ]
        case Svd():
            return [x.item_factors.shape[1] > 1, x.regularisation >= 0]
        case ItemKnn():
            rated = items if x.scale.has_ratings else 0
            return [len(x.centres) == rated, min(rated, 1) <= len(x.ranks) <= min(rated, MOST_ITEMS)]
        case Neighbourhood():
            return [0 < x.k < 2**31, x.measure in MEASURES, x.normalisation in NORMALISATIONS]
        case RatingScale():
            return [_finite(x.lowest, x.highest, x.mean, x.deviation), x.deviation > 0]
        case Blend():
            return [
                len(x.parts) == len(x.weights) > 1,
                *(weight > 0 for weight in x.weights),
                *(
                    isinstance(part, RatingPredictor if isinstance(x, RatingBlend) else Predictor)
                    for part in x.parts
                ),
            ]
    return []


def _are_rows(offsets: np.ndarray, columns: np.ndarray, width: int) -> bool:
    ends_fit = offsets[0] == 0 and offsets[-1] == len(columns)
    return bool(ends_fit and (offsets[1:] >= offsets[:-1]).all()) and _are_positions(columns, width)


def _are_positions(values: np.ndarray, limit: int) -> bool:
    return not values.size or bool(values.min() >= 0 and values.max() < limit)


def _finite(*values: Any) -> bool:
    return all(np.isfinite(value).all() for value in values)

"""The records of the current format: each one's tag, its fields with their types, and the class it becomes.

Tags and field names are the format, and classes are not: a class may be renamed or moved freely. Any other
change needs a migration. Nothing outside this table is ever built from a file.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import pyarrow as pa
from numpy import ndarray

from broaden._numeric.checks import require
from broaden._numeric.lazy import Lazy
from broaden._numeric.scores import Scores
from broaden._numeric.sparse import Sparse
from broaden.data.catalogue import Catalogue
from broaden.data.clock import Clock
from broaden.data.dataset import Dataset
from broaden.data.feedback import Feedback
from broaden.data.histories import Histories
from broaden.data.ids import Ids
from broaden.data.quantities import UsualQuantities
from broaden.data.totals import Totals
from broaden.data.trend import Trend
from broaden.modelfile.container import Record, mapped_over
from broaden.pipeline.calibration import Calibration
from broaden.pipeline.fitted import Fitted
from broaden.pipeline.sampling import KeptSample
from broaden.pipeline.signals import Learned
from broaden.predictors.base import Predictor
from broaden.predictors.baselines import Popular, Trending
from broaden.predictors.blend import Blend, RatingBlend, SvdKnn
from broaden.predictors.content import Content, Joint
from broaden.predictors.content_fill import ContentFill
from broaden.predictors.factors.als import Als
from broaden.predictors.factors.svd import Svd
from broaden.predictors.knn.item_knn import ItemKnn
from broaden.predictors.knn.neighbourhood import Neighbourhood
from broaden.predictors.knn.user_knn import UserKnn
from broaden.predictors.learned import LearnedRelevance
from broaden.predictors.linear.ease import Ease
from broaden.predictors.linear.neighbours import EaseNeighbours, Neighbours
from broaden.predictors.next.links import Links
from broaden.predictors.next.predictor import Next
from broaden.predictors.next.signals import Signals
from broaden.predictors.ratings import RatingScale
from broaden.reach.exposure import Exposure
from broaden.similarity.clusters import Clusters
from broaden.similarity.items import ItemSimilarity
from broaden.similarity.space import Space
from broaden.similarity.vectors import ItemVectors


@dataclass(frozen=True)
class Layout:
    """How one class is stored."""

    cls: type
    fields: Mapping[str, Any]  # each one's type, as `isinstance` takes it
    lazy: tuple[str, ...] = ()  # fields that the class holds as `Lazy`
    build: Callable[..., Any] | None = None  # in place of the class's own constructor


def _like(kind: Any, names: str) -> dict[str, Any]:
    return dict.fromkeys(names.split(), kind)


_KNN = {"options": Neighbourhood, "scale": RatingScale}
_BLEND = _like(list, "parts weights")

# fmt: off
SCHEMA: dict[str, Layout] = {
    "fitted": Layout(Fitted, {
        "calibration": Calibration, "predictor": Predictor | None, **_like(dict, "defaults recipe"),
        "frame": str, "confirmed": dict,
    }),
    "calibration": Layout(Calibration, {
        "similarity": ItemSimilarity, "own_scores": bool, "learned": Learned | None, "popularity": ndarray,
        "sample": KeptSample | None,
        **_like(Real, "score_spread similarity_spread"), "exposure": Exposure,
    }, lazy=("sample", "popularity", "score_spread", "similarity_spread", "exposure")),
    "learned": Layout(Learned, {
        "relevance": LearnedRelevance, "ranges": ndarray, **_like(Real, "score_spread interactions unit"),
    }),
    "sample": Layout(KeptSample, {"histories": Histories, "scores": Scores | None}),
    "scores": Layout(Scores, {**_like(ndarray, "offsets values items"), "variants": ndarray | None}),
    "exposure": Layout(Exposure, {"slots": int, "offset": Real, "table": ndarray}, build=Exposure.of_table),
    "similarity": Layout(ItemSimilarity, {
        "data": Dataset, "source": str, **_like(int, "cluster_count seed"), "space": Space,
        "clusters": Clusters, "families": Sparse,
    }, build=ItemSimilarity.of_parts),
    "space": Layout(Space, {
        **_like(ndarray, "table dense"), **_like(Sparse, "features neighbours"), "doubt": ndarray | None,
    }),
    "clusters": Layout(Clusters, _like(ndarray, "labels similarity")),

    # Data.
    "dataset": Layout(Dataset, {
        **_like(dict, "columns reading"),
        **_like(Ids, "users items"), "histories": Histories, "catalogue": Catalogue, "feedback": Feedback,
        **_like(dict, "absorbed overridden guest_sales"), "totals": Totals | None,
    }),
    "ids": Layout(Ids, {
        "values": pa.Array, "mixed": bool, "aliases": Ids | None, "alias_codes": ndarray | None,
    }),
    "histories": Layout(Histories, {
        **_like(ndarray, "offsets items weights users"), "n_items": int,
        **_like(ndarray | None, "ratings times parts recurrence"),
    }),
    "catalogue": Layout(Catalogue, {
        "table": pa.Table, "size": int, **_like(str | None, "title_column category_column variant_column"),
        "vectors": ndarray | None, "variants": Catalogue | None,
    }),
    "feedback": Layout(Feedback, {
        "scale": tuple | list | None, **_like(Real, "neutral like_from"), "event_weights": dict,
        **_like(Real | None, "half_life now unrated"), "usual_quantities": UsualQuantities | None,
    }),
    "usual-quantities": Layout(UsualQuantities, {"items": Ids, "values": ndarray, "default": Real}),
    "totals": Layout(Totals, {
        "users": int, "by_item": dict, "trend": Trend | None, "stopped": ndarray | None,
    }),
    "trend": Layout(Trend, {"clock": Clock, "now": Real, **_like(ndarray, "counts first last")}),
    "clock": Layout(Clock, {**_like(Real, "horizon share end"), "best": int, "bulk": ndarray}),
    "sparse": Layout(Sparse, {**_like(ndarray, "offsets columns values"), "width": int}),

    # Predictors.
    "popular": Layout(Popular, {"shares": ndarray}),
    "trending": Layout(Trending, {"trend": Trend}),
    "next": Layout(Next, {
        "base": Predictor, "signals": Signals, "relevance": LearnedRelevance,
        "repeats": LearnedRelevance | None, "cycles": ndarray,
    }),
    "signals": Layout(Signals, {
        "trend": Trend, "links": Links, "features": ItemVectors, "timed": bool, "base_weight": Real,
    }),
    "links": Layout(Links, {**_like(ndarray, "offsets targets counts totals usual"), "keep": int}),
    "relevance": Layout(LearnedRelevance, _like(ndarray, "bounds units outputs")),
    "ease": Layout(Ease, {
        **_like(ndarray, "items weights prominence"), "n_items": int, "regularisation": Real | None,
        **_like(Real, "strength usual_size"),
    }),
    "neighbours": Layout(Neighbours, {"links": Sparse, "k": int}),
    "ease-neighbours": Layout(EaseNeighbours, {"head": Ease, "tail": Neighbours}),
    "als": Layout(Als, {
        **_like(ndarray, "item_factors spectrum user_factors"), **_like(Real, "regularisation confidence"),
        "per_liking": bool,
    }),
    "svd": Layout(Svd, {
        "scale": RatingScale, **_like(ndarray, "user_factors item_factors item_biases"),
        "regularisation": Real,
    }),
    "item-knn": Layout(ItemKnn, {
        **_KNN, **_like(ndarray, "centres spreads similarities ranks"), "links": Sparse,
    }),
    "user-knn": Layout(UserKnn, {**_KNN, **_like(Sparse, "ratings likings")}),
    "knn-options": Layout(Neighbourhood, {
        "k": int, **_like(str, "measure normalisation"), "shrinkage": Real,
        **_like(bool, "weighted keep_negative"),
    }),
    "rating-scale": Layout(RatingScale, {
        "has_ratings": bool, **_like(Real, "lowest highest mean deviation"),
        **_like(ndarray, "counts popularity"), "min_support": int,
    }),
    "content": Layout(Content, {"features": ItemVectors}),
    "features": Layout(ItemVectors, {"dense": ndarray, "sparse": Sparse}),
    "content-fill": Layout(ContentFill, {"base": Predictor, "neighbours": Sparse}),
    "joint": Layout(Joint, {"ease": Ease, "content_weight": Real}),
    "blend": Layout(Blend, _BLEND),
    "rating-blend": Layout(RatingBlend, _BLEND),
    "svd-knn": Layout(SvdKnn, _BLEND),
}
# fmt: on
_TAGS = {layout.cls: tag for tag, layout in SCHEMA.items()}


def to_tree(value: Any) -> Any:
    """Turn each object of a stored class into its record."""
    if isinstance(value, Lazy):
        return to_tree(value.get())
    if isinstance(value, dict):
        return {key: to_tree(part) for key, part in value.items()}
    if isinstance(value, list):
        return [to_tree(part) for part in value]
    if (tag := _TAGS.get(type(value))) is None:
        return value
    return Record(tag, {name: to_tree(getattr(value, name)) for name in SCHEMA[tag].fields})


def from_tree(tree: Any) -> Any:
    """Turn each record into its object, refusing any other tag, field or type."""
    return mapped_over(tree, _built)


def _built(record: Record) -> Any:
    layout = SCHEMA[record.tag]
    require(record.fields.keys() == layout.fields.keys(), f"{record.tag} fields")
    arguments = {}
    for name, value in record.fields.items():
        require(isinstance(value, layout.fields[name]), f"{record.tag} fields")
        arguments[name] = Lazy.of(value) if name in layout.lazy else value
    return (layout.build or layout.cls)(**arguments)

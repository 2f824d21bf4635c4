"""The records of the current format: each one's tag, its fields with their types, and the class it becomes.

Tags and field names are the format, and classes are not: a class may be renamed or moved freely. Any other
change needs a migration. Nothing outside this table is ever built from a file, and since kernels
check no bounds, nothing is used before `check` has found its shapes and its `invariants` right.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import pyarrow as pa
from numpy import bool_, float32, float64, int32, int64, ndarray, uint16

from broaden._numeric.lazy import Lazy
from broaden._numeric.scores import Scores
from broaden._numeric.sparse import Sparse
from broaden.data.catalogue import Catalogue
from broaden.data.clock import HALF_LIVES, Clock
from broaden.data.dataset import Dataset
from broaden.data.feedback import Feedback
from broaden.data.histories import Histories
from broaden.data.ids import Ids
from broaden.data.quantities import UsualQuantities
from broaden.data.totals import Totals
from broaden.data.trend import Trend
from broaden.errors import ModelFileError
from broaden.modelfile.container import Record, mapped_over
from broaden.modelfile.invariants import invariants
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
from broaden.predictors.next.links import KINDS, Links
from broaden.predictors.next.predictor import Next
from broaden.predictors.next.signals import Signals
from broaden.predictors.ratings import RatingScale
from broaden.reach.exposure import KNOTS, Exposure
from broaden.similarity.clusters import Clusters
from broaden.similarity.items import ItemSimilarity
from broaden.similarity.space import Space
from broaden.similarity.vectors import ItemVectors


class Array:
    """The type of a field that holds an array of `dtype`, or else `Sparse` rows.

    A name in its shape stands for one size throughout the record. "users" and "items" are the data's, and
    "padded" counts the items and the blank.
    """

    def __init__(self, dtype: type, *shape: int | str, optional: bool = False) -> None:
        self.dtype, self.shape = dtype, shape
        self.kind = Sparse if dtype is Sparse else ndarray | None if optional else ndarray

    def fits(self, value: Any, sizes: dict[str, int]) -> bool:
        """Tell whether the value has this form, and note in `sizes` those that it is the first to have."""
        dtype, shape = (
            (Sparse, (len(value), value.width)) if self.dtype is Sparse else (value.dtype, value.shape)
        )
        pairs = zip(self.shape, shape, strict=False)
        wanted = [sizes.setdefault(size, found) if isinstance(size, str) else size for size, found in pairs]
        return bool(dtype == self.dtype) and len(shape) == len(self.shape) and wanted == list(shape)


@dataclass(frozen=True)
class Layout:
    """How one class is stored."""

    cls: type
    fields: Mapping[str, Any]  # each one's type: an `Array`, or as `isinstance` takes it
    lazy: tuple[str, ...] = ()  # fields that the class holds as `Lazy`
    build: Callable[..., Any] | None = None  # in place of the class's own constructor


def _like(kind: Any, names: str) -> dict[str, Any]:
    return dict.fromkeys(names.split(), kind)


_KNN = {"options": Neighbourhood, "scale": RatingScale}
_BLEND = _like(list, "parts weights")
_BY_ITEM = Array(float32, "items")
_ITEM_PAIRS = Array(Sparse, "items", "items")

# fmt: off
SCHEMA: dict[str, Layout] = {
    "fitted": Layout(Fitted, {
        "calibration": Calibration, "predictor": Predictor | None, **_like(dict, "defaults recipe"),
        "frame": str, "confirmed": dict,
    }),
    "calibration": Layout(Calibration, {
        "similarity": ItemSimilarity, "own_scores": bool, "learned": Learned | None,
        "popularity": Array(float32, "padded"), "sample": KeptSample | None,
        **_like(Real, "score_spread similarity_spread"), "exposure": Exposure,
    }, lazy=("sample", "popularity", "score_spread", "similarity_spread", "exposure")),
    "learned": Layout(Learned, {
        "relevance": LearnedRelevance, "ranges": Array(float32, 3, 3),
        **_like(Real, "score_spread interactions unit"),
    }),
    "sample": Layout(KeptSample, {"histories": Histories, "scores": Scores | None}),
    "scores": Layout(Scores, {
        "offsets": Array(int64, "edges"), "values": ndarray, "items": Array(int32, "entries"),
        "variants": Array(int32, "entries", optional=True),
    }),
    "exposure": Layout(Exposure, {
        "slots": int, "offset": Real, "table": Array(float32, KNOTS + 1, "padded"),
    }, build=Exposure.of_table),
    "similarity": Layout(ItemSimilarity, {
        "data": Dataset, "source": str, **_like(int, "cluster_count seed"), "space": Space,
        "clusters": Clusters, "families": Sparse,
    }, build=ItemSimilarity.of_parts),
    "space": Layout(Space, {
        "table": Array(float32, "tabled", "tabled"), "dense": Array(float32, "padded", "axes"),
        "features": Sparse, "neighbours": Array(Sparse, "linked", "linked"),
        "doubt": Array(float32, "padded", optional=True),
    }),
    "clusters": Layout(Clusters, {
        "labels": Array(int32, "padded"), "similarity": Array(float32, "clusters", "clusters"),
    }),

    # Data.
    "dataset": Layout(Dataset, {
        **_like(dict, "columns reading"),
        **_like(Ids, "users items"), "histories": Histories, "catalogue": Catalogue, "feedback": Feedback,
        **_like(dict, "absorbed overridden guest_sales"), "totals": Totals | None,
    }),
    "ids": Layout(Ids, {
        "values": pa.Array, "mixed": bool, "aliases": Ids | None,
        "alias_codes": Array(int32, "aliases", optional=True),
    }),
    "histories": Layout(Histories, {
        "offsets": Array(int64, "edges"), "items": Array(int32, "entries"),
        "weights": Array(float32, "entries"), "users": Array(int32, "rows"), "n_items": int,
        "ratings": Array(float32, "entries", optional=True),
        "times": Array(float64, "entries", optional=True),
        "parts": Array(float32, "entries", 3, optional=True),
        "recurrence": Array(float32, "entries", 2, optional=True),
    }),
    "catalogue": Layout(Catalogue, {
        "table": pa.Table, "size": int, **_like(str | None, "title_column category_column variant_column"),
        "vectors": Array(float32, "rows", "axes", optional=True), "variants": Catalogue | None,
    }),
    "feedback": Layout(Feedback, {
        "scale": tuple | list | None, **_like(Real, "neutral like_from"), "event_weights": dict,
        **_like(Real | None, "half_life now unrated"), "usual_quantities": UsualQuantities | None,
    }),
    "usual-quantities": Layout(UsualQuantities, {
        "items": Ids, "values": Array(float32, "named"), "default": Real,
    }),
    "totals": Layout(Totals, {
        "users": int, "by_item": dict, "trend": Trend | None, "stopped": Array(bool_, "items", optional=True),
    }),
    "trend": Layout(Trend, {
        "clock": Clock, "now": Real, "counts": Array(float32, "items", len(HALF_LIVES) + 1),
        **_like(Array(float64, "items"), "first last"),
    }),
    "clock": Layout(Clock, {**_like(Real, "horizon share end"), "best": int, "bulk": Array(float64, "ends")}),
    "sparse": Layout(Sparse, {
        "offsets": Array(int64, "edges"), "columns": Array(int32, "entries"),
        "values": Array(float32, "entries"), "width": int,
    }),

    # Predictors.
    "popular": Layout(Popular, {"shares": _BY_ITEM}),
    "trending": Layout(Trending, {"trend": Trend}),
    "next": Layout(Next, {
        "base": Predictor, "signals": Signals, "relevance": LearnedRelevance,
        "repeats": LearnedRelevance | None, "cycles": Array(float32, "items", 2),
    }),
    "signals": Layout(Signals, {
        "trend": Trend, "links": Links, "features": ItemVectors, "timed": bool, "base_weight": Real,
    }),
    "links": Layout(Links, {
        "offsets": Array(int64, "padded"), "targets": Array(int32, "links"),
        "counts": Array(float32, "links", KINDS), "totals": Array(float32, "items", KINDS),
        "usual": _BY_ITEM, "keep": int,
    }),
    "relevance": Layout(LearnedRelevance, {
        "bounds": Array(float32, 2, "signals"), "units": Array(float32, "units", "weights"),
        "outputs": Array(float32, "units"),
    }),
    "ease": Layout(Ease, {
        "items": Array(int32, "head"), "weights": Array(float32, "head", "head"),
        "prominence": Array(float32, "head"), "n_items": int, "regularisation": Real | None,
        **_like(Real, "strength usual_size"),
    }),
    "neighbours": Layout(Neighbours, {"links": _ITEM_PAIRS, "k": int}),
    "ease-neighbours": Layout(EaseNeighbours, {"head": Ease, "tail": Neighbours}),
    "als": Layout(Als, {
        "item_factors": Array(float32, "items", "factors"), "spectrum": Array(float32, "factors"),
        "user_factors": Array(float32, "rows", "factors"), **_like(Real, "regularisation confidence"),
        "per_liking": bool,
    }),
    "svd": Layout(Svd, {
        "scale": RatingScale, "user_factors": Array(float32, "users", "factors"),
        "item_factors": Array(float32, "items", "factors"), "item_biases": _BY_ITEM, "regularisation": Real,
    }),
    "item-knn": Layout(ItemKnn, {
        **_KNN, **_like(Array(float32, "centred"), "centres spreads"),
        "similarities": Array(float32, "rated", "rated"), "ranks": Array(uint16, "rated", "rated"),
        "links": _ITEM_PAIRS,
    }),
    "user-knn": Layout(UserKnn, {**_KNN, **_like(Array(Sparse, "users", "items"), "ratings likings")}),
    "knn-options": Layout(Neighbourhood, {
        "k": int, **_like(str, "measure normalisation"), "shrinkage": Real,
        **_like(bool, "weighted keep_negative"),
    }),
    "rating-scale": Layout(RatingScale, {
        "has_ratings": bool, **_like(Real, "lowest highest mean deviation"),
        "counts": Array(int32, "items"), "popularity": _BY_ITEM, "min_support": int,
    }),
    "content": Layout(Content, {"features": ItemVectors}),
    "features": Layout(ItemVectors, {
        "dense": Array(float32, "items", "axes"), "sparse": Array(Sparse, "items", "terms"),
    }),
    "content-fill": Layout(ContentFill, {"base": Predictor, "neighbours": _ITEM_PAIRS}),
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
    layout, fields = SCHEMA[record.tag], record.fields
    kinds = {name: one.kind if isinstance(one, Array) else one for name, one in layout.fields.items()}
    _require(
        fields.keys() == kinds.keys() and all(isinstance(fields[k], kinds[k]) for k in kinds), record.tag
    )
    return (layout.build or layout.cls)(**fields | {name: Lazy.of(fields[name]) for name in layout.lazy})


def check(value: Any, users: int, items: int) -> None:
    """Refuse a stored object that does not fit together, or with so many users and items."""
    for part in value if isinstance(value, list) else ():
        check(part, users, items)
    if (tag := _TAGS.get(type(value))) is None:
        return
    layout, sizes = SCHEMA[tag], {"users": users, "items": items, "padded": items + 1}
    for name, kind in layout.fields.items():
        field = getattr(value, name).get() if name in layout.lazy else getattr(value, name)
        check(field, users, value.known if (tag, name) == ("content-fill", "base") else items)
        _require(field is None or not isinstance(kind, Array) or kind.fits(field, sizes), tag)
    _require(all(invariants(value, users, items)), tag)


def _require(condition: bool, tag: str) -> None:
    if not condition:
        raise ModelFileError(f"its {tag} fields do not fit together")

"""The keywords that the public calls share, as types that an editor and a type checker can read.

`None` stands for a keyword that was not given.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypedDict, TypeVar

import numpy as np
import pyarrow as pa

from broaden.data.dataset import Dataset


class DataFrame(Protocol):
    """A pandas, Polars or Arrow table."""

    @property
    def columns(self) -> Any: ...


class SparseMatrix(Protocol):
    def tocsr(self) -> Any: ...


if TYPE_CHECKING:  # a default needs Python 3.13 at run time
    import typing_extensions

    Frame = typing_extensions.TypeVar("Frame", bound=DataFrame, default=pa.Table)
else:
    Frame = TypeVar("Frame")

Path: TypeAlias = str | os.PathLike[str]
# A table that is not a data frame. Results then come as Arrow.
PlainTable: TypeAlias = Path | Mapping[Any, Any] | Sequence[Any] | np.ndarray | SparseMatrix | Dataset
Table: TypeAlias = DataFrame | PlainTable
Id: TypeAlias = int | str | float | np.integer
IdList: TypeAlias = Id | Iterable[Any] | os.PathLike[str] | DataFrame
ItemValues: TypeAlias = str | Mapping[Any, float]
Column: TypeAlias = str | int | None
Part: TypeAlias = str | Mapping[str, Any]


class ReadOptions(TypedDict, total=False):
    """How to read tables, where the defaults cannot tell. See docs/inputs.md."""

    user_column: Column
    item_column: Column
    rating_column: Column
    time_column: Column
    event_column: Column
    quantity_column: Column
    score_column: Column
    title_column: Column
    category_column: Column
    date_format: str | None
    event_weights: Mapping[Any, float | str] | str | None
    like_from: float | None
    unrated: float | str | None
    lower_is_better: bool | None
    half_life: float | str | timedelta | None
    ordered: bool
    variants: str | None
    events: Path | None


class PredictorOptions(TypedDict, total=False):
    """The parameters of all the predictors; each takes a few. See docs/predictors.md."""

    base: Part
    confidence: float | None
    content_weight: float
    epochs: int
    factors: int
    features: str
    head: int
    k: int
    keep_negative: bool
    knn_share: float
    learning_rate: float
    measure: str
    min_support: int | None
    normalisation: str
    parts: str | Sequence[Part]
    regularisation: float | None
    rounds: int
    shrinkage: float | None
    strength: float
    support: int
    weighted: bool
    weights: str | Sequence[float] | None


class SimilarityOptions(TypedDict, total=False):
    """What makes items alike. See docs/dials.md."""

    similarity: str | None
    clusters: int


class FitOptions(ReadOptions, PredictorOptions, SimilarityOptions, total=False):
    """The keywords of `fit` that `evaluate`, `tune` and `spark.fit` take too."""

    repeats: bool | None


class RuleOptions(TypedDict, total=False):
    """Which items a list may hold, and how many candidates it is chosen from. See docs/rules.md."""

    allow: IdList | Mapping[Any, IdList] | None
    exclude: IdList | Mapping[Any, IdList] | None
    where: str | Sequence[str] | set[str] | Mapping[str, Any] | None
    min_score: float | None
    caps: Mapping[str, int] | None
    pin: IdList | None
    fade: Mapping[Any, float] | None
    boost: Mapping[str, float] | None
    floors: Mapping[str, int] | None
    shares: Mapping[str, float] | None
    reach_by: str | None
    pool: int | None
    page: int | None
    fallback: bool | None
    key: str | Mapping[Any, float] | None


class MethodOptions(TypedDict, total=False):
    """The variety methods' own parameters. See docs/dials.md."""

    cluster_cap: int | None
    bound: int | None
    weight: float | None
    seed: int | None


class ListOptions(RuleOptions, MethodOptions, total=False):
    """The settings of a list, beside `n` and the two dials. See docs/lists.md."""

    method: str | None
    reach_method: str | None
    rank_threshold: float | None
    explain: bool | None
    titles: bool | None
    repeats: bool | None


class CandidateOptions(ListOptions, ReadOptions, total=False):
    """The keywords for re-ranking with a model or a re-ranker."""


class RerankOptions(CandidateOptions, SimilarityOptions, total=False):
    """The keywords of `rerank`."""


class RerankerOptions(ReadOptions, SimilarityOptions, total=False):
    """The keywords of `fit_reranker`."""


class EvaluateOptions(FitOptions, RuleOptions, total=False):
    """The keywords of `evaluate`."""

    n: int | None


class TuneOptions(FitOptions, RuleOptions, total=False):
    """The keywords of `tune`."""


class AuditOptions(ReadOptions, total=False):
    """The keywords of `audit`. These two are for an event store."""

    control: str | None
    conversion: str | Iterable[str] | None

"""The keywords that the public calls share, as types that an editor and a type checker can read.

`None` stands for a keyword that was not given.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypedDict, TypeVar

import numpy as np
import pyarrow as pa

from broaden.data.dataset import Dataset
from broaden.data.keywords import SimilarityOptions
from broaden.data.reading import Column, Path, ReadOptions
from broaden.data.settings import DataFrame, Id, IdList, ListOptions, MethodOptions, RuleOptions

__all__ = [
    "AuditOptions",
    "CandidateOptions",
    "Column",
    "DataFrame",
    "EvaluateOptions",
    "FitOptions",
    "Frame",
    "Id",
    "IdList",
    "ItemValues",
    "ListOptions",
    "MethodOptions",
    "Part",
    "Path",
    "PlainTable",
    "PredictorOptions",
    "ReadOptions",
    "RerankOptions",
    "RerankerOptions",
    "RuleOptions",
    "SimilarityOptions",
    "SparseMatrix",
    "Table",
    "TuneOptions",
]


class SparseMatrix(Protocol):
    def tocsr(self) -> Any: ...


if TYPE_CHECKING:  # a default needs Python 3.13 at run time
    import typing_extensions

    Frame = typing_extensions.TypeVar("Frame", bound=DataFrame, default=pa.Table)
else:
    Frame = TypeVar("Frame")

# A table that is not a data frame. Results then come as Arrow.
PlainTable: TypeAlias = Path | Mapping[Any, Any] | Sequence[Any] | np.ndarray | SparseMatrix | Dataset
Table: TypeAlias = DataFrame | PlainTable
ItemValues: TypeAlias = str | Mapping[Any, float]
Part: TypeAlias = str | Mapping[str, Any]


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


class FitOptions(ReadOptions, PredictorOptions, SimilarityOptions, total=False):
    """The keywords of `fit` that `evaluate`, `tune` and `spark.fit` take too."""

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
    """The keywords of `audit`. These three are for an event store."""

    experiment: int | None
    control: str | None
    conversion: str | Iterable[str] | None

"""Two live dials for recommenders: `variety` within a list and `reach` across the catalogue."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from broaden.errors import BroadenError, InputError, ModelFileError
from broaden.errors import full_installation as _full_installation

__version__ = "0.3.0"

# Names load on first use, so that `broaden --help` does not wait for NumPy and Numba.
_HOMES = {
    "Audit": "evaluation.audit",
    "Evaluation": "evaluation.evaluate",
    "Model": "model",
    "Reranker": "reranking",
    "Tuning": "evaluation.tuning",
    "audit": "evaluation.audit",
    "diversify": "arrays",
    "evaluate": "evaluation.evaluate",
    "fit": "model",
    "fit_reranker": "reranking",
    "load": "model",
    "load_dataset": "datasets",
    "rerank": "reranking",
    "tune": "evaluation.tuning",
}

if TYPE_CHECKING:
    from broaden import metrics as metrics
    from broaden import reranking as reranking
    from broaden import spark as spark
    from broaden.arrays import diversify
    from broaden.datasets import load_dataset
    from broaden.evaluation.audit import Audit, audit
    from broaden.evaluation.evaluate import Evaluation, evaluate
    from broaden.evaluation.tuning import Tuning, tune
    from broaden.model import Model, fit, load
    from broaden.reranking import Reranker, fit_reranker, rerank

__all__ = [
    "Audit",
    "BroadenError",
    "Evaluation",
    "InputError",
    "Model",
    "ModelFileError",
    "Reranker",
    "Tuning",
    "audit",
    "diversify",
    "evaluate",
    "fit",
    "fit_reranker",
    "load",
    "load_dataset",
    "rerank",
    "tune",
]


if not TYPE_CHECKING:  # a type checker would take any misspelt name for an attribute

    def __getattr__(name: str) -> Any:
        if name in ("metrics", "reranking", "spark"):
            return import_module(f"broaden.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'broaden' has no attribute {name!r}")
        with _full_installation(f"broaden.{name}"):
            globals()[name] = getattr(import_module(f"broaden.{_HOMES[name]}"), name)
        return globals()[name]


def __dir__() -> list[str]:
    return list(__all__)

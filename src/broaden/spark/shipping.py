"""A model travels as its model file: once to each executor, whose Python processes share one memory map."""

import os
from functools import cache, lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4
from weakref import WeakKeyDictionary

from pyspark import SparkContext, SparkFiles

from broaden import modelfile
from broaden.errors import InputError
from broaden.loading import load
from broaden.model import Model
from broaden.reranking import Reranker

_SHIPPED: WeakKeyDictionary[Any, dict[str, str]] = WeakKeyDictionary()  # file names by application


@cache
def _outbox() -> TemporaryDirectory:
    """Lasts as long as the driver, which serves the files to executors that start later."""
    return TemporaryDirectory(prefix="broaden-")


def opened(model: Any, what: str, *kinds: type) -> Any:
    """The model or re-ranker itself, if `model` is the path of its file."""
    model = load(model) if isinstance(model, str | os.PathLike) else model
    if not isinstance(model, kinds):
        wanted = " or ".join(kind.__name__ for kind in kinds)
        raise InputError(f"{what} must be a {wanted}, or the path of its file, not {type(model).__name__}")
    return model


def ship(model: Model | Reranker, context: SparkContext) -> str:
    """The name under which executors find it."""
    names = _SHIPPED.setdefault(model, {})
    if context.applicationId not in names:
        path = Path(_outbox().name, f"{uuid4().hex}.broaden")
        modelfile.write(model, path)
        context.addFile(str(path))
        names[context.applicationId] = path.name
    return names[context.applicationId]


@lru_cache(maxsize=2)
def shipped(name: str) -> Any:
    return load(SparkFiles.get(name))

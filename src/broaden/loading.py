"""Opening a saved model or re-ranker."""

import os
from typing import Any

from broaden import modelfile
from broaden.errors import ModelFileError
from broaden.model import Model
from broaden.reranking import Reranker


def load(path: str | os.PathLike, mapped: bool = True) -> Any:
    """The `Model` or `Reranker` in a file. With `mapped`, its arrays stay on disk until they are read."""
    found = modelfile.read(path, mapped)
    if not isinstance(found, Model | Reranker):
        raise ModelFileError(f"cannot load {path}: it holds neither a model nor a re-ranker")
    return found

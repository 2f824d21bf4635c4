"""Private: the stored form of a model or a re-ranker. It holds data only, never code.

`container` turns bytes into a tree of records, `migrations` brings an older tree up to date, and `schema`
turns the tree into objects. Nothing past this entrance knows of an older format.
"""

import os

import pyarrow as pa

from broaden.errors import BroadenError, InputError, ModelFileError
from broaden.modelfile import container, schema
from broaden.modelfile.container import is_model_file
from broaden.modelfile.migrations import VERSION, upgraded
from broaden.pipeline.fitted import Fitted

__all__ = ["VERSION", "is_model_file", "read", "write"]

# What a tree of the wrong shape raises on its way through.
_MALFORMED = ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError


def write(fitted: Fitted, path: str | os.PathLike) -> None:
    container.write(schema.to_tree(fitted), VERSION, path)


def read(path: str | os.PathLike, mapped: bool = False) -> Fitted:
    """Return the checked contents of a file."""
    try:
        fitted = schema.from_tree(upgraded(*container.read(path, VERSION, mapped)))
        if not isinstance(fitted, Fitted):
            raise ModelFileError("it holds neither a model nor a re-ranker")
        schema.check(fitted, len(fitted.data.users), len(fitted.data.items))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except BroadenError as error:
        raise ModelFileError(f"cannot load {path}: {error}") from None
    except (*_MALFORMED, pa.ArrowException):
        raise ModelFileError(f"cannot load {path}: its contents are not those of a model") from None
    return fitted

"""All the keywords that the command line shares with Python, and the words that spell each there."""

from numbers import Real
from typing import Annotated, Any, TypedDict

from broaden.data.fields import Count, Field, Switch, fields_of
from broaden.data.reading import ReadOptions
from broaden.data.settings import SETTINGS


class SimilarityOptions(TypedDict, total=False):
    """What makes items alike. See docs/dials.md."""

    similarity: Annotated[
        str | None, Field("behaviour, categories, text, vectors, content, both or cosine.", "SOURCE")
    ]
    clusters: Annotated[int, Count("How many clusters clusdiv works with; by default 20.")]


# The calls name these in their signatures.
_INPUTS = {
    "predictor": Field("ease, als, svd, item-knn, user-knn, content, blend, ...; by default, what suits."),
    "history": Field("What users did before, which tells what items are alike.", "INTERACTIONS"),
    "items": Field("A table of items: titles, categories, other columns.", "FILE"),
    "vectors": Field("Your own item vectors: .npy, Parquet or another table.", "FILE"),
}
KEYWORDS = SETTINGS | fields_of(ReadOptions, SimilarityOptions) | _INPUTS


def flags_of(name: str) -> list[str]:
    """Return a keyword's flags, the usual one first. A switch has two: on, and then off."""
    field, spelt = KEYWORDS[name], name.replace("_", "-")
    if isinstance(field, Switch):
        return [f"--{spelt}", f"--{field.opposite or f'no-{spelt}'}"]
    return [f"--{one}" if len(one) > 1 else f"-{one}" for one in (field.alias, spelt) if one]


def command_words(name: str, value: Any) -> list[str] | None:
    """Return the command-line words for one keyword, unquoted, or None if its value has no form there."""
    if name not in KEYWORDS:  # a predictor's parameter
        return ["--param", f"{name}={value}"] if isinstance(value, str | Real) else None
    if isinstance(KEYWORDS[name], Switch):
        return [flags_of(name)[not value]]
    texts = KEYWORDS[name].texts(value)
    return None if texts is None else [word for text in texts for word in (flags_of(name)[0], text)]

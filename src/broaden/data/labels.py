"""Cuts the cells of an item column into labels, such as the genres in `Comedy|Drama`."""

import re
import unicodedata
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from broaden._numeric.sparse import Sparse, offsets_of
from broaden.data import arrow
from broaden.data.ids import GAPS, key_of
from broaden.errors import InputError

NO_LABEL = {*GAPS, "(no genres listed)"}
LEVELS = re.compile(r"(?<=[^\s<>-])\s?(?:>+|[›»]|\s/\s)(?=\s*\S)")  # as in Home > Kitchen
_TRUTHS = {"yes": "true", "1": "true", "no": "false", "0": "false"}


def label_key(label: Any) -> str:
    """Return the form in which labels are compared, whatever their case or Unicode form."""
    key = key_of(unicodedata.normalize("NFKC", str(label))).casefold()
    return _TRUTHS.get(key, key)


def labels_in(column: arrow.Column, is_category: bool, has_paths: bool) -> tuple[list[str], Sparse]:
    """Return a column's labels, and which rows have which. With `has_paths`, each level is a label."""
    column = arrow.whole(column)
    if arrow.is_list(column.type):
        cells = [[str(label) for label in cell or () if label is not None] for cell in column.to_pylist()]
        codes = np.arange(len(cells))
    elif pa.types.is_nested(column.type):
        raise InputError(f"a column of {column.type} has no labels to group by")
    else:
        texts, codes = arrow.distinct(arrow.as_text(column))
        cells = split_labels(texts.to_pylist(), is_category)
    if has_paths:
        cells = [[level for label in cell for level in LEVELS.split(label)] for cell in cells]
    keys: dict[str, tuple[int, str]] = {}  # each label's number and first spelling
    places = {
        label: keys.setdefault(label_key(label), (len(keys), label.strip()))[0]
        for label in dict.fromkeys(chain.from_iterable(cells))
        if label.strip() not in NO_LABEL
    }
    rows = [sorted({places[label] for label in cell if label in places}) for cell in cells]
    labels = np.array([place for row in rows for place in row], np.int32)
    offsets = offsets_of(np.array([len(row) for row in rows], np.int64))
    members = Sparse(offsets, labels, np.ones(len(labels), np.float32), len(keys))
    return [spelling for _, spelling in keys.values()], members.take(codes)


def split_labels(texts: list[str], is_category: bool) -> list[list[str]]:
    """Split cells into labels at bars, or in categories that have no bars at commas or semicolons."""
    marks = "|;," if is_category else "|"
    mark = next((mark for mark in marks if any(mark in text for text in texts)), "|")
    printed_list = re.compile(r"""\[(\s*+('[^']*'|"[^"]*")\s*+,?)*\]""")
    return [
        [label[1:-1] for label in re.findall(r"""'[^']*'|"[^"]*\"""", text)]
        if text.startswith("[") and printed_list.fullmatch(text)
        else text.split(mark)
        for text in texts
    ]

"""`load_dataset`: public data sets by name."""

from typing import Unpack

from broaden.data.dataset import Dataset
from broaden.data.reading import only_reading
from broaden.io.interactions import read_dataset
from broaden.io.named import named_tables
from broaden.options import Path, ReadOptions

__all__ = ["load_dataset"]


def load_dataset(name: str, folder: Path | None = None, **options: Unpack[ReadOptions]) -> Dataset:
    """Read a public data set with its item table.

    Parameters
    ----------
    name : str
        "ml-1m", "jester" and so on.
    folder : path, optional
        Where its files are. By default they are downloaded from their owners, once.
    **options
        How to read it, as for `fit`.

    Returns
    -------
    Dataset
        For `fit`, `evaluate`, `tune` or `audit`.

    Examples
    --------
    >>> model = broaden.fit(broaden.load_dataset("ml-1m"))  # doctest: +SKIP
    """
    reading = only_reading("load_dataset", options)
    return read_dataset(*named_tables(name, folder), reading=reading)

"""Public data sets by name: read from a folder, or downloaded from their owners into a cache."""

import os
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from broaden._numeric.progress import notes
from broaden.data import arrow
from broaden.errors import InputError, choose
from broaden.io.atomic import atomic
from broaden.io.files import check_expansion
from broaden.io.tables import is_path, open_sheet
from broaden.io.workbooks import worksheets

_ML_100K_GENRES = (
    "unknown Action Adventure Animation Children's Comedy Crime Documentary Drama Fantasy Film-Noir Horror "
    "Musical Mystery Romance Sci-Fi Thriller War Western"
)
_JESTER_UNRATED = 99


def _as_they_are(ratings: Path, items: Path) -> tuple[Any, Any]:
    return ratings, items


def _ml_100k(ratings: Path, items: Path) -> tuple[Any, Any]:
    sheet, genres = open_sheet(items), np.array(_ML_100K_GENRES.split())
    flags = np.stack([sheet.numbers(name, "genre flag") for name in sheet.names[-len(genres) :]], axis=1)
    ids, codes = sheet.ids(sheet.names[0])
    labels = arrow.from_texts(["|".join(genres[row > 0]) for row in flags])
    return ratings, pa.table(
        {"item": ids.take(codes), "title": sheet.column(sheet.names[1]), "genres": labels}
    )


def _jester(archive: Path) -> tuple[Any, Any]:
    """Read Jester's grid, with one row a user: a count, and then a rating for each joke."""
    _, rows = next(worksheets(_member(archive, "jester-data-3.xls"), str(archive)))
    grid = np.array(rows, np.float32)[:, 1:]
    users, jokes = np.nonzero(grid != _JESTER_UNRATED)
    columns: dict[str, np.ndarray] = {"user": users + 1, "item": jokes + 1, "rating": grid[users, jokes]}
    return pa.table({name: arrow.from_numpy(values) for name, values in columns.items()}), None


def _book_crossing(path: Path) -> tuple[Any, Any]:
    """Read Book-Crossing, where a zero is a book that was read but not rated."""
    sheet = open_sheet(path)
    user, item, rating = sheet.names[:3]
    (users, codes), ratings = sheet.ids(user), sheet.numbers(rating, "rating")
    columns = {
        "user": users.take(codes),
        "item": sheet.column(item),
        "rating": arrow.from_numpy(ratings, ratings > 0),
        "event": arrow.take(arrow.from_texts(["read", "rated"]), (ratings > 0).astype(np.int8)),
    }
    return pa.table(columns), None


@dataclass(frozen=True)
class Source:
    url: str
    checksum: str  # of the download
    files: tuple[str, ...]  # inside the download, or the download itself
    read: Callable[..., tuple[Any, Any]]
    terms: str


_GROUPLENS = "https://files.grouplens.org/datasets/movielens"
_CITE_MOVIELENS = "Cite Harper & Konstan 2015. The full terms are in the download's README."
_MOVIELENS = (
    f"From GroupLens, for research; no redistribution or commercial use without leave. {_CITE_MOVIELENS}"
)
DATASETS = {
    "ml-100k": Source(
        f"{_GROUPLENS}/ml-100k.zip",
        "sha256:50d2a982c66986937beb9ffb3aa76efe955bf3d5c6b761f4e3a7cd717c6a3229",
        ("u.data", "u.item"),
        _ml_100k,
        _MOVIELENS,
    ),
    "ml-1m": Source(
        f"{_GROUPLENS}/ml-1m.zip",
        "sha256:a6898adb50b9ca05aa231689da44c217cb524e7ebd39d264c56e2832f2c54e20",
        ("ratings.dat", "movies.dat"),
        _as_they_are,
        _MOVIELENS,
    ),
    "ml-latest-small": Source(
        f"{_GROUPLENS}/ml-latest-small.zip",
        "sha256:696d65a3dfceac7c45750ad32df2c259311949efec81f0f144fdfb91ebc9e436",
        ("ratings.csv", "movies.csv"),
        _as_they_are,
        f"From GroupLens, for research; no commercial use without leave. {_CITE_MOVIELENS}",
    ),
    "jester": Source(
        # The owner's site no longer answers.
        "https://web.archive.org/web/20250409222630id_/"
        "https://eigentaste.berkeley.edu/dataset/archive/jester_dataset_1_3.zip",
        "sha256:7f548d3762d3506cf7cd37d8cb9e3adb67984a7da7aa2d2096d5e0b1b884758d",
        ("jester-data-3.zip",),
        _jester,
        "From UC Berkeley, free for research. Cite Goldberg, Roeder, Gupta & Perkins 2001.",
    ),
    "book-crossing": Source(
        "http://www2.informatik.uni-freiburg.de/~cziegler/BX/BX-CSV-Dump.zip",
        "md5:37d647ee9e18ba134ea6d78ee4fe5292",
        ("BX-Book-Ratings.csv",),
        _book_crossing,
        "From Cai-Nicolas Ziegler, free for research. Cite Ziegler, McNee, Konstan & Lausen 2005.",
    ),
}


def named_tables(name: str, folder: str | os.PathLike[str] | None = None) -> tuple[Any, Any]:
    """Return the interactions and the item table (or None), each a path or an Arrow table."""
    source = choose("data set", name, DATASETS)
    if folder is not None:
        home = _folder_with(source, Path(folder).expanduser(), name)
        if home is None:
            raise InputError(f"{folder}: no {' and '.join(source.files)} here or in a folder {name!r} inside")
    else:
        shared = os.environ.get("BROADEN_DATA")
        home = (_folder_with(source, Path(shared), name) if shared else None) or _downloaded(name, source)
    notes.info("%s: %s", name, source.terms)
    return source.read(*(home / file for file in source.files))


def named_source(source: Any) -> tuple[Any, Any]:
    """Resolve a data set's name or folder to its tables. Any other source comes back with no items."""
    if is_path(source) and (path := Path(source)).name in DATASETS:
        if _folder_with(DATASETS[path.name], path, path.name):
            return named_tables(path.name, path)
        if str(source) == path.name and not path.exists():
            return named_tables(path.name)
    return source, None


def _folder_with(source: Source, folder: Path, name: str) -> Path | None:
    homes = (folder / name, folder)
    return next((home for home in homes if all((home / file).is_file() for file in source.files)), None)


def _member(archive: Path, name: str) -> bytes:
    try:
        with zipfile.ZipFile(archive) as opened:
            member = next(member for member in opened.infolist() if Path(member.filename).name == name)
            check_expansion(member.compress_size, member.file_size, str(archive))
            return opened.read(member)
    except (zipfile.BadZipFile, StopIteration):
        raise InputError(f"{archive}: not a zip file that holds {name}") from None


def _downloaded(name: str, source: Source) -> Path:
    import pooch

    home = Path(os.environ.get("BROADEN_CACHE") or pooch.os_cache("broaden")) / "datasets" / name
    if _folder_with(source, home, name):
        return home
    notes.warning("%s: downloading %s. %s", name, source.url, source.terms)
    archive = home / next((file for file in source.files if file.endswith(".zip")), "download.zip")
    try:
        home.mkdir(parents=True, exist_ok=True)
        with atomic(archive) as partial:
            pooch.HTTPDownloader(timeout=30)(source.url, str(partial), None)
            algorithm, _, expected = source.checksum.partition(":")
            if pooch.file_hash(str(partial), algorithm) != expected:
                raise OSError("the reply has another checksum")
    except (OSError, InputError) as error:
        cause = str(error).partition("\n")[0].removeprefix(f"cannot write {archive}: ")[:160]
        remedy = f"put {' and '.join(source.files)} in {home}, or in a folder that BROADEN_DATA names"
        raise InputError(f"{name}: could not download {source.url} ({cause}); {remedy}") from None
    for file in source.files:
        if file != archive.name:
            with atomic(home / file) as partial:
                partial.write_bytes(_member(archive, file))
    return home

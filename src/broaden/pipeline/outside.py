"""Reads another ranker's candidates, whole or in parts, and turns them into calls of the pipeline."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa

from broaden._numeric.progress import track
from broaden._numeric.sparse import row_numbers
from broaden.data.arrow import from_numpy
from broaden.data.candidates import OutsideScores
from broaden.data.dataset import Dataset
from broaden.data.ids import Ids
from broaden.data.reading import Reading, split_options
from broaden.data.settings import Settings
from broaden.io.candidate_parts import candidate_parts
from broaden.io.candidates import read_candidates
from broaden.io.interactions import read_dataset
from broaden.io.rules import with_rules_read
from broaden.pipeline.fitted import SIMILARITY_OPTIONS, Call, Fitted, candidate_similarity
from broaden.pipeline.own_vectors import covering
from broaden.pipeline.results import result_tables
from broaden.pipeline.sampling import SAMPLE, first_candidates

LARGE_BYTES = 2**27
PART_ROWS = 2_000_000


def batch_calls(
    candidates: Any, history: Any, items: Any, vectors: Any, options: Mapping[str, Any]
) -> Iterator[Call]:
    """Return the calls that re-rank a batch of candidates, calibrated on that batch."""
    reading, rest = split_options(with_rules_read(options))
    alike = {name: rest.pop(name) for name in SIMILARITY_OPTIONS if name in rest}
    settings, data = Settings.of(rest), read_dataset(history, items, vectors, reading)

    def calibrated(sample: OutsideScores) -> Fitted:
        similarity = candidate_similarity(data, sample, settings.seed % 2**32, once_for=settings.n, **alike)
        return Fitted.of_candidates(sample, similarity, {"n": settings.n, "repeats": settings.repeats})

    is_told = data.catalogue.vectors is not None or alike.get("similarity")
    return _calls(candidates, data, reading, calibrated, settings, covering(settings, rest), not is_told)


def stored_calls(fitted: Fitted, candidates: Any, options: Mapping[str, Any]) -> Iterator[Call]:
    """Return the calls that re-rank candidates with a model or a re-ranker."""
    reading, rest = split_options(with_rules_read(options))
    reading.refuse_unread("a re-ranker has read its own already")
    settings = fitted.rerank_settings(rest)
    covered = covering(settings, rest, {} if fitted.predictor else fitted.defaults)
    calibrated = partial(fitted.reranker, n=settings.n)
    return _calls(candidates, fitted.data, reading, calibrated, settings, covered, alone=True)


def _calls(
    source: Any,
    data: Dataset,
    reading: Reading,
    calibrated: Callable[[OutsideScores], Fitted],
    settings: Settings,
    covered: Settings,
    with_vectors: bool = True,
    alone: bool = False,
) -> Iterator[Call]:
    """Yield a call for each part of the candidates. `calibrated` makes the re-ranker from the sample.

    `covered` are the settings for candidates that suit `cover`. `with_vectors` reads any vector column.
    """
    vectors = with_vectors and settings.varies

    def call(reranker: Fitted, read: OutsideScores) -> Call:
        return reranker.rerank(read, covered if read.suits_cover else settings)

    if not is_large(source):
        read = read_candidates(source, data.items, reading, alone, vectors)
        yield call(calibrated(read), read)
        return
    with spooled(source, reading, None if alone else data.items, vectors) as (sample, parts):
        reranker = calibrated(read_candidates(sample, data.items))
        for part in parts:
            yield call(reranker, read_candidates(part, reranker.data.items, with_vectors=vectors))


def tables_of(calls: Iterator[Call], ahead: bool = True) -> Iterator[pa.Table]:
    return (table for call in calls for table in result_tables(*call, ahead=ahead))


def is_large(source: Any) -> bool:
    """Tell whether candidates are files that might outgrow memory."""
    if not isinstance(source, str | os.PathLike) or not Path(source).exists():
        return False
    files = Path(source).rglob("*") if Path(source).is_dir() else [Path(source)]
    return sum(file.stat().st_size for file in files) > LARGE_BYTES


def _sample_table(table: pa.Table) -> pa.Table:
    sample = first_candidates(read_candidates(table), SAMPLE)
    columns = (
        sample.users.take(row_numbers(sample.offsets)),
        sample.items.take(sample.codes),
        from_numpy(sample.scores),
    )
    return pa.Table.from_arrays(list(columns), table.column_names)


@contextmanager
def spooled(
    source: Any, reading: Reading, known: Ids | None, with_vectors: bool = False
) -> Iterator[tuple[pa.Table, Iterator[pa.Table]]]:
    """Write the candidates to disk. Yield the calibration's sample, and all in parts of whole users."""
    with TemporaryDirectory(prefix="broaden-") as folder:
        paths: list[Path] = []
        held: list[pa.Table] = []
        pieces = candidate_parts(source, PART_ROWS, reading, known, with_vectors)
        for part in track(pieces, "Reading candidates"):
            paths.append(Path(folder) / str(len(paths)))
            with pa.ipc.new_file(str(paths[-1]), part.schema) as writer:
                writer.write_table(part)
            held.append(part.select(range(3)))
            if sum(map(len, held[1:])) > len(held[0]):
                held = [_sample_table(pa.concat_tables(held))]
        parts = (pa.ipc.open_file(pa.OSFile(str(path))).read_all() for path in paths)
        yield _sample_table(pa.concat_tables(held)), parts

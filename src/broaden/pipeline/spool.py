"""Spools candidates that outgrow memory to disk, and gathers the calibration's sample on the way."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa

from broaden._numeric.progress import track
from broaden._numeric.sparse import row_numbers
from broaden.data.arrow import from_numpy
from broaden.data.ids import Ids
from broaden.data.reading import Reading
from broaden.io.candidate_parts import candidate_parts
from broaden.io.candidates import read_candidates
from broaden.pipeline.sampling import SAMPLE, first_candidates

LARGE_BYTES = 2**27
PART_ROWS = 2_000_000


def is_large(source: Any) -> bool:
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
    return pa.Table.from_arrays(list(columns), ["user", "item", "score"])


@contextmanager
def spooled(
    source: Any, reading: Reading, known: Ids | None, with_vectors: bool = False
) -> Iterator[tuple[pa.Table, Iterator[pa.Table]]]:
    """Yield the sample's candidates, and everyone's in parts of whole users."""
    with TemporaryDirectory(prefix="broaden-") as folder:
        paths: list[Path] = []
        held: list[pa.Table] = []
        pieces = candidate_parts(source, PART_ROWS, reading, known, with_vectors)
        for part in track(pieces, "Reading candidates"):
            paths.append(Path(folder) / str(len(paths)))
            with pa.ipc.new_file(str(paths[-1]), part.schema) as writer:
                writer.write_table(part)
            held.append(part.select(["user", "item", "score"]))
            if sum(map(len, held[1:])) > len(held[0]):
                held = [_sample_table(pa.concat_tables(held))]
        parts = (pa.ipc.open_file(pa.OSFile(str(path))).read_all() for path in paths)
        yield _sample_table(pa.concat_tables(held)), parts

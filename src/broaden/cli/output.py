"""Prints tables, lists, notes and progress."""

import logging
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, groupby
from typing import TYPE_CHECKING, Any

from broaden._numeric import progress

if TYPE_CHECKING:
    import pyarrow as pa

    from broaden.data.dataset import Dataset

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_LISTS_ON_A_TERMINAL = 10


def printable(value: Any) -> str:
    """Return the value as text, without the characters that could drive a terminal."""
    return _CONTROLS.sub(" ", str(value))


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(printable(record.getMessage()), file=sys.stderr)


@contextmanager
def reporting() -> Iterator[None]:
    """Print notes to standard error, and progress bars too if that is a terminal."""
    handler, level = _Notes(), progress.notes.level
    progress.notes.addHandler(handler)
    progress.notes.setLevel(logging.INFO)
    token = progress.display.set(_progress_bar if sys.stderr.isatty() else None)
    try:
        yield
    finally:
        progress.display.reset(token)
        progress.notes.removeHandler(handler)
        progress.notes.setLevel(level)


def _progress_bar(steps: Iterable[Any], label: str, total: int | None) -> Iterator[Any]:
    from rich.console import Console
    from rich.progress import Progress

    token = progress.display.set(None)  # one bar at a time
    try:
        with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            yield from bar.track(steps, total=total, description=label)
    finally:
        progress.display.set(token.old_value)


def show_table(rows: Sequence[Mapping[str, Any]], title: str | None = None) -> None:
    """Print rows that share their keys. Numbers go to the right."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    heading = None if title is None else Text(printable(title), "bold")
    table = Table(title=heading, title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for name in rows[0] if rows else ():
        numeric = all(re.fullmatch(r"[-+−]?[\d.,]*(e[-+]\d+)?[%×]?", _cell(row[name])) for row in rows)
        table.add_column(Text(printable(name)), justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(_cell(value)) for value in row.values()))
    console = Console(width=None if sys.stdout.isatty() else 160)
    with console.capture() as captured:  # Rich would turn a closed pipe into exit code 1
        console.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()), end="\n\n")


def _cell(value: Any) -> str:
    return "" if value is None else f"{value:.4g}" if isinstance(value, float) else printable(value)


def emit(table: Any, output: str | None) -> None:
    """Write a table to the file; with none, print it readably to a terminal or as CSV to a pipe.

    A file or a pipe also takes the table in parts.
    """
    from broaden.io.writing import write_csv, write_table

    if output is not None:
        write_table(table, output)
    elif sys.stdout.isatty():
        show_table(table.to_pylist())
    else:
        write_csv(table, sys.stdout)


def emit_lists(parts: Iterable["pa.Table"], output: str | None, data: "Dataset") -> None:
    """Write lists as `emit` writes a table. A terminal gets only the first few, with titles."""
    if output is not None or not sys.stdout.isatty():
        from broaden.io.writing import marked_mixed

        owners = {"user": data.users} | dict.fromkeys(("item", "like", "because"), data.items)
        mixed = [name for name, ids in owners.items() if ids.mixed]
        parts = (marked_mixed(part, mixed) if mixed else part for part in parts)
        emit(chain([next(parts)], parts), output)
        return
    rows = (row for part in parts for batch in part.to_batches(1000) for row in batch.to_pylist())
    shown = 0
    for (role, owner), own in groupby(rows, lambda row: next(iter(row.items()))):
        if shown == _LISTS_ON_A_TERMINAL:
            progress.notes.info("These are the first %d lists; -o FILE or a pipe gets them all.", shown)
            break
        whose = "Visitor" if owner is None else f"User {owner}"
        show_table(readable(list(own), data), f"Like {_names([owner], data)[0]}" if role == "like" else whose)
        shown += 1
    if not shown:
        progress.notes.info("No item is eligible.")


def _names(items: list[Any], data: "Dataset") -> list[str]:
    titles = data.catalogue.titles(data.items.positions(items))
    return [title or str(item) for title, item in zip(titles or [""] * len(items), items, strict=True)]


def readable(rows: list[dict[str, Any]], data: "Dataset") -> list[dict[str, Any]]:
    """Return one list's rows with titles and categories, and without the columns that would say nothing."""
    columns: dict[str, list[Any]] = {name: [row[name] for row in rows] for name in ("rank", "item")}
    codes, catalogue = data.items.positions(columns["item"]), data.catalogue
    if titles := catalogue.titles(codes):
        columns["title"] = titles
    if catalogue.category_column:
        labels, members = catalogue.groups()
        own = (members.take(codes[k : k + 1]).columns for k in range(len(codes)))
        columns[catalogue.category_column] = [", ".join(labels[label] for label in each) for each in own]
    columns["score"] = [row["score"] for row in rows]
    if "source" in rows[0]:
        columns["source"] = [row["source"] for row in rows]
        columns["because"] = ["; ".join(_names(row["because"][:2], data)) for row in rows]
    elif any(row.get("fallback") for row in rows):
        columns["source"] = ["fallback" if row["fallback"] else "" for row in rows]
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]

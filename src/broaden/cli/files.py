"""Checks, before a command does any long work, that it may write its outputs."""

from pathlib import Path

import click

from broaden.errors import InputError

# The parameters, of any command, that may name a file to read.
_INPUTS = "source interactions candidates lists history held_out subtopics reranker items vectors events"


def check_output(output: str | None, may_replace: str | None = None) -> None:
    """Refuse, before long work, to write over an input or into a folder that is not there."""
    if output is None:
        return
    target, context = Path(output).expanduser(), click.get_current_context()
    if not target.resolve().parent.is_dir():
        raise InputError(f"cannot write {output}: there is no folder {target.parent}")
    named = [context.params.get(name) for name in _INPUTS.split() if name != may_replace]
    named += context.meta.get("id files", ())
    inputs = [Path(one).expanduser() for one in named if isinstance(one, str)]
    if target.is_file() and any(source.exists() and target.samefile(source) for source in inputs):
        raise InputError(f"cannot write {output}: it is also an input")


def check_table_outputs(*outputs: str | None) -> None:
    """Refuse what `check_output` does, and a file ending in which no table is written."""
    from broaden.io.writing import writer_for

    for output in filter(None, outputs):
        check_output(output)
        writer_for(output)

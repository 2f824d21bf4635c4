"""The files that a command names: the model that it reads, and whether it may write its outputs."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from broaden.errors import InputError

if TYPE_CHECKING:
    from broaden.model import Model

# The parameters, of any command, that may name a file to read.
_INPUTS = "source interactions candidates lists history held_out subtopics reranker items vectors events"


def refuse_fit_options(names: Iterable[str], source: str) -> None:
    for name in names:
        if name not in ("seed", "repeats"):
            raise InputError(f"{source} is fitted already; {name.replace('_', '-')} belongs to `broaden fit`")


def model_from(source: str, fitting: dict[str, Any]) -> "Model":
    """The model in a file, or one fitted to interactions. It answers with Arrow tables."""
    from broaden import modelfile
    from broaden.model import Model, fit

    if not modelfile.is_model_file(source):
        return fit(source, **fitting)
    refuse_fit_options(fitting, source)
    fitted = modelfile.read(source)
    if fitted.predictor is None:
        raise InputError(
            f"{source} is a re-ranker; use it with `broaden rerank CANDIDATES --reranker {source}`"
        )
    return Model(replace(fitted, frame="arrow"))


def check_output(output: str | None, may_replace: str | None = None) -> None:
    """Refuse, before long work, to write over an input or into a folder that is not there."""
    if output is None:
        return
    target, context = Path(output).expanduser(), click.get_current_context()
    if not target.resolve().parent.is_dir():
        raise InputError(f"cannot write {output}: there is no folder {target.parent}")
    named = [context.params.get(name) for name in _INPUTS.split() if name != may_replace]
    inputs = [Path(one) for one in (*named, *context.meta.get("id files", ())) if isinstance(one, str)]
    if target.is_file() and any(source.exists() and target.samefile(source) for source in inputs):
        raise InputError(f"cannot write {output}: it is also an input")


def check_table_outputs(*outputs: str | None) -> None:
    """As `check_output`, and also refuse an ending that no table is written in."""
    from broaden.io.writing import writer_for

    for output in filter(None, outputs):
        check_output(output)
        writer_for(output)

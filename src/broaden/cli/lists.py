"""The commands that fit a model and make lists: `fit`, `recommend`, `similar`, `audience` and `rerank`."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

import broaden
from broaden._numeric.progress import notes
from broaden.cli.files import check_output, check_table_outputs
from broaden.cli.options import (
    FITS_TOO,
    fit_options,
    given,
    ids_option,
    keyword_options,
    list_options,
    model_options,
    output_option,
    read_ids_given,
    score_option,
)
from broaden.cli.output import emit, emit_lists
from broaden.data.settings import SETTINGS, Settings
from broaden.errors import InputError

if TYPE_CHECKING:
    from broaden.model import Model

_source = click.argument("source", metavar="MODEL|INTERACTIONS")


@click.command()
@click.argument("interactions")
@click.option("-o", "--output", required=True, metavar="MODEL", help="The model file to write.")
@fit_options
def fit(interactions: str, output: str, **options: Any) -> None:
    """Fit a model and save it.

    INTERACTIONS is a table of users and items, perhaps with ratings, events and times.
    """
    check_output(output)
    model = broaden.fit(interactions, **given(options))
    model.save(output)
    users, items = f"{len(model.data.users):,}", f"{len(model.data.items):,}"
    notes.info("Saved %s: %s, for %s users and %s items.", output, model.predictor.name, users, items)


@click.command()
@_source
@ids_option("--user", "users", help="Whose list to make; may be repeated.  [default: everyone]")
@ids_option("--liked", help="An item that a new visitor, or the one --user, has just liked.")
@output_option
@list_options
@fit_options
def recommend(source: str, users: Any, liked: Any, output: str | None, **options: Any) -> None:
    """Make lists, from a model or straight from interactions.

    A terminal gets a table with titles, and a pipe gets CSV.
    """
    from broaden.pipeline.results import result_tables

    model, settings = _model_and_settings(source, output, options)
    emit_lists(result_tables(*model._call(users, liked, settings)), output, model.data)


@click.command()
@_source
@click.argument("asked", metavar="ITEM|@FILE...", nargs=-1, required=True, callback=read_ids_given)
@click.option("--user", metavar="ID", help="Leave out what this user has.")
@output_option
@list_options
@fit_options
def similar(source: str, asked: list[Any], user: str | None, output: str | None, **options: Any) -> None:
    """List the items like each ITEM, with the same dials."""
    model, settings = _model_and_settings(source, output, options)
    emit_lists([model.similar(asked, user=user, **settings)], output, model.data)


@click.command()
@_source
@click.argument("asked", metavar="ITEM|@FILE...", nargs=-1, required=True, callback=read_ids_given)
@click.option("-n", "n", default=100, show_default=True, metavar="N", help="Users for each item.")
@click.option("--per-user", default=3, show_default=True, metavar="COUNT", help="The most that a user gets.")
@ids_option("--exclude", help="Users who opted out, or a file of users and items not to pair.", by_user=True)
@output_option
@fit_options
def audience(
    source: str, asked: list[Any], n: int, per_user: int, exclude: Any, output: str | None, **options: Any
) -> None:
    """List the users to tell about each ITEM."""
    model, _ = _model_and_settings(source, output, options)
    emit(model.audience(asked, n, per_user=per_user, exclude=exclude), output)


@click.command()
@click.argument("candidates")
@keyword_options("history")
@click.option(
    "--reranker", metavar="FILE", help="A re-ranker from `broaden tune`, or a model, in place of --history."
)
@output_option
@list_options
@score_option
@model_options
def rerank(candidates: str, reranker: str | None, output: str | None, **options: Any) -> None:
    """Make lists from another system's scores.

    CANDIDATES is a table of user (or query), item and score, on any scale. For search results,
    add each one's embedding in a column named vector; nothing else is then needed.
    """
    from broaden import modelfile
    from broaden.data.reading import split_options
    from broaden.io.interactions import read_dataset
    from broaden.pipeline.outside import batch_calls, stored_calls, tables_of

    check_table_outputs(output)
    options = given(options)
    if reranker is None:
        reading, rest = split_options(options)
        history, items, vectors = (rest.pop(name, None) for name in ("history", "items", "vectors"))
        data = read_dataset(history, items, vectors, reading)
        columns = {name: value for name, value in options.items() if name.endswith(("_column", "_better"))}
        calls = batch_calls(candidates, data, None, None, columns | rest)
    else:
        _refuse_fitting(options.keys() & {"history", "items", "vectors", "similarity", "clusters"}, reranker)
        fitted = modelfile.read(reranker)
        data, calls = fitted.data, stored_calls(fitted, candidates, options)
    emit_lists(tables_of(calls), output, data)


def _model_and_settings(
    source: str, output: str | None, options: dict[str, Any]
) -> tuple["Model", dict[str, Any]]:
    """Return the model in a file or one fitted to interactions, and those options that concern its lists."""
    from broaden import modelfile

    settings = given({name: value for name, value in options.items() if name in SETTINGS})
    fitting = given(
        {name: value for name, value in options.items() if name in FITS_TOO or name not in SETTINGS}
    )
    Settings.of(settings)  # a bad setting or output should not wait for the fit
    check_table_outputs(output)
    if not modelfile.is_model_file(source):
        return broaden.fit(source, **fitting), settings
    _refuse_fitting(fitting.keys() - FITS_TOO, source)
    fitted = modelfile.read(source)
    if fitted.predictor is None:
        raise InputError(
            f"{source} is a re-ranker; use it with `broaden rerank CANDIDATES --reranker {source}`"
        )
    return broaden.Model(replace(fitted, frame="arrow")), settings


def _refuse_fitting(names: Iterable[str], source: str) -> None:
    for name in sorted(names):
        raise InputError(f"{source} is fitted already; {name.replace('_', '-')} belongs to `broaden fit`")

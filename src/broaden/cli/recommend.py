from typing import Any

import click

from broaden.cli.files import check_table_outputs, model_from
from broaden.cli.options import fit_options, ids_option, list_options, output_option, split_settings
from broaden.cli.output import emit_lists


@click.command()
@click.argument("source", metavar="MODEL|INTERACTIONS")
@ids_option("--user", "users", help="Whose list to make; may be repeated.  [default: everyone]")
@ids_option("--liked", help="An item that a new visitor, or the one --user, has just liked.")
@output_option
@list_options
@fit_options
def command(source: str, users: Any, liked: Any, output: str | None, **options: Any) -> None:
    """Make lists, from a model or straight from interactions.

    A terminal gets a table with titles, and a pipe gets CSV.
    """
    from broaden.pipeline.results import result_tables

    settings, fitting = split_settings(options)
    check_table_outputs(output)
    model = model_from(source, fitting)
    emit_lists(result_tables(*model._call(users, liked, settings)), output, model.data)

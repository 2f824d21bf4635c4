from typing import Any

import click

from broaden.cli.files import check_table_outputs, model_from
from broaden.cli.options import fit_options, list_options, output_option, split_settings
from broaden.cli.output import emit_lists


@click.command()
@click.argument("source", metavar="MODEL|INTERACTIONS")
@click.argument("asked", metavar="ITEM...", nargs=-1, required=True)
@output_option
@list_options
@fit_options
def command(source: str, asked: tuple[str, ...], output: str | None, **options: Any) -> None:
    """List the items like each ITEM, with the same dials."""
    settings, fitting = split_settings(options)
    check_table_outputs(output)
    model = model_from(source, fitting)
    emit_lists([model.similar(asked, **settings)], output, model.data)

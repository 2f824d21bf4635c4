from typing import Any

import click

from broaden.cli.files import check_table_outputs, model_from
from broaden.cli.options import fit_options, given, ids_option, output_option, read_ids_given
from broaden.cli.output import emit


@click.command()
@click.argument("source", metavar="MODEL|INTERACTIONS")
@click.argument("asked", metavar="ITEM|@FILE...", nargs=-1, required=True, callback=read_ids_given)
@click.option("-n", "n", type=int, default=100, show_default=True, metavar="N", help="Users for each item.")
@click.option(
    "--per-user",
    type=int,
    default=3,
    show_default=True,
    metavar="COUNT",
    help="Notices that one user may get.",
)
@ids_option(
    "--exclude", help="Users who opted out, or a file of users and items not to be paired.", by_user=True
)
@output_option
@fit_options
def command(
    source: str, asked: list[Any], n: int, per_user: int, exclude: Any, output: str | None, **options: Any
) -> None:
    """List the users to tell about each ITEM."""
    check_table_outputs(output)
    model = model_from(source, given(options))
    emit(model.audience(asked, n, per_user=per_user, exclude=exclude), output)

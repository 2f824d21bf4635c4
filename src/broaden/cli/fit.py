from typing import Any

import click

from broaden._numeric.progress import notes
from broaden.cli.files import check_output
from broaden.cli.options import fit_options, given


@click.command()
@click.argument("interactions")
@click.option("-o", "--output", required=True, metavar="MODEL", help="The model file to write.")
@fit_options
def command(interactions: str, output: str, **options: Any) -> None:
    """Fit a model and save it.

    INTERACTIONS is a table of users and items, perhaps with ratings, events and times.
    """
    import broaden

    check_output(output)
    model = broaden.fit(interactions, **given(options))
    model.save(output)
    users, items = f"{len(model.data.users):,}", f"{len(model.data.items):,}"
    notes.info("Saved %s: %s, for %s users and %s items.", output, model.predictor.name, users, items)

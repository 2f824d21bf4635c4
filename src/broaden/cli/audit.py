"""`broaden audit`."""

import json
import sys
from typing import Any

import click

from broaden.cli.files import check_table_outputs
from broaden.cli.options import given, item_options, reading_options, score_option
from broaden.cli.output import emit


@click.command()
@click.argument("lists")
@click.option("--history", metavar="INTERACTIONS", help="What the lists were made from, if not queries.")
@click.option("--held-out", metavar="INTERACTIONS", help="What users went on to do, or qrels; adds accuracy.")
@click.option("-n", "n", type=int, metavar="N", help="Cut the lists to N.  [default: the longest list]")
@click.option(
    "--value", metavar="COLUMN", help="A column such as price; adds the value of hits or purchases."
)
@click.option("--reach-by", metavar="COLUMN", help="An item column such as seller; adds these providers.")
@click.option(
    "--subtopics", metavar="FILE", help="Query, subtopic and item; adds alpha-nDCG and their recall."
)
@click.option("--alpha", type=float, metavar="0..1", help="For alpha-nDCG.  [default: 0.5]")
@click.option("--full", is_flag=True, help="Add the slower and rarer metrics.")
@click.option("--new-items", is_flag=True, help="Accept listed items that are in no other table.")
@click.option("--json", "as_json", is_flag=True, help="Print one flat JSON object.")
@click.option("--per-user", metavar="FILE", help="Write each user's metrics to a table.")
@click.option("--per-provider", metavar="FILE", help="Write each provider's share of the slots to a table.")
@click.option("--experiment", type=int, metavar="NUMBER", help="For an event store.  [default: the latest]")
@click.option("--control", metavar="ARM", help="For an event store: the arm that others are compared with.")
@click.option(
    "--conversion", metavar="EVENT,...", help="For an event store.  [default: purchase and the like]"
)
@item_options
@score_option
@reading_options
def command(
    lists: str, as_json: bool, per_user: str | None, per_provider: str | None, **options: Any
) -> None:
    """Measure lists from any system.

    Tells how samey they are, how much of the catalogue they show, what dominates them and, with --held-out,
    how accurate they are. LISTS has the columns user, item and rank (or score), or is a TREC run, or the
    event store of `broaden serve`, whose arms are then compared. --history may also be the model.
    """
    from broaden.cli.figures import show_audit
    from broaden.evaluation.audit import audit
    from broaden.evaluation.tables import table_of_rows

    options = given(options)
    if not options.keys() & {"history", "held_out", "subtopics", "items", "vectors"}:
        raise click.UsageError("--history is needed: the interactions that the lists were made from")
    if per_provider and "reach_by" not in options:
        raise click.UsageError("--per-provider needs --reach-by, the item column that names them")
    check_table_outputs(per_user, per_provider)
    result = audit(lists, **options)
    if "arms" in result:
        from broaden.cli.arms import report_arms  # needs the serve extra

        if per_user:
            raise click.UsageError("--per-user is for a table of lists, not for an event store")
        report_arms(result, as_json)
        return
    if per_user:
        emit(result.per_user, per_user)
    if per_provider:
        emit(table_of_rows(result.providers, "arrow"), per_provider)
    if as_json:
        print(json.dumps(result))
    elif sys.stdout.isatty():
        show_audit(result)
    else:
        emit(table_of_rows([result], "arrow"), None)

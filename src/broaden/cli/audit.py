"""`broaden audit`."""

import json
import sys
from typing import TYPE_CHECKING, Any

import click

from broaden.cli.arms import report_arms
from broaden.cli.figures import show_providers
from broaden.cli.files import check_table_outputs
from broaden.cli.options import given, item_options, reading_options, score_option
from broaden.cli.output import emit, show_table

if TYPE_CHECKING:
    from broaden.evaluation.audit import Audit

# Under each heading: the figure, its format, and what it says.
_SECTIONS = {
    "Variety within a list": [
        ("interests_covered", ".1%", "of the {interests_by} that users went on to like"),
        ("sameness", ".3f", "mean similarity by {judged_by}"),
        ("near_duplicates", ".1%", "of pairs have a similarity of {near_duplicate_from:.2f} or more"),
        ("barely_known", ".1%", "of slots go to items that together have 1% of the likes"),
        ("ild", ".3f", "mean distance by raw behaviour, which rare items raise"),
        ("min_distance", ".3f", "between the two most alike"),
        ("category_ild", ".3f", "mean distance by category"),
        ("vector_ild", ".3f", "mean distance by your own vectors"),
        ("z_diversity", "+.2f", "SDs above two random items"),
    ],
    "Reach across the catalogue": [
        ("coverage", ".1%", "of the items are shown at all"),
        ("evenness", ".3f", "1 if all are shown equally often"),
        ("evenness_on_offer", ".3f", "the same, over the items still on offer"),
        ("provider_coverage", ".1%", "of the {providers:,} providers are shown at all"),
        ("provider_evenness", ".3f", "1 if all providers are shown equally often"),
        ("overlap", ".1%", "of a list is in another user's too"),
        ("long_tail", ".1%", "of slots go beyond the top 20% of items"),
        ("entropy", ".2f", "of the shown item, in bits"),
    ],
    "Novelty": [
        ("novelty", ".2f", "bits; higher is less well known"),
        ("unseen_novelty", ".1%", "of users have not met the item"),
        ("catalogue_distance", ".3f", "from all other items"),
        ("history_distance", ".3f", "from the user's own liked items"),
        ("seen", ".1%", "of slots repeat the history"),
    ],
    "Subtopics": [
        ("alpha_ndcg", ".4f", "nDCG in which a repeated subtopic counts for less"),
        ("subtopic_recall", ".1%", "of a query's subtopics are in its list"),
    ],
    "Accuracy": [
        ("ndcg", ".4f", "hits, weighted by rank, 0 to 1"),
        ("precision", ".2%", "of slots are hits"),
        ("recall", ".2%", "of the liked held-out items are listed"),
        ("f1", ".2%", "precision and recall together"),
        ("hit_rate", ".1%", "of users get a hit"),
        ("serendipity", ".2%", "of unexpected items are hits"),
        ("value", ",.2f", "of a user's hits, summed"),
        ("auc", ".3f", "unlisted items tie for last"),
        ("half_life_utility", ".3f", "of the best possible"),
    ],
}


@click.command()
@click.argument("lists")
@click.option("--history", metavar="INTERACTIONS", help="What the lists were made from, if not queries.")
@click.option("--held-out", metavar="INTERACTIONS", help="What users went on to do, or qrels; adds accuracy.")
@click.option("-n", "n", type=int, metavar="N", help="Cut the lists to N.  [default: the longest list]")
@click.option("--value", metavar="COLUMN", help="A column such as price; adds held-out value.")
@click.option("--reach-by", metavar="COLUMN", help="An item column such as seller; adds these providers.")
@click.option("--subtopics", metavar="FILE", help="Query, subtopic and item; adds α-nDCG and their recall.")
@click.option("--alpha", type=float, metavar="0..1", help="For α-nDCG.  [default: 0.5]")
@click.option("--full", is_flag=True, help="Add the slower and rarer metrics.")
@click.option("--new-items", is_flag=True, help="Accept listed items that are in no other table.")
@click.option("--json", "as_json", is_flag=True, help="Print one flat JSON object.")
@click.option("--per-user", metavar="FILE", help="Write each user's metrics to a table.")
@click.option("--per-provider", metavar="FILE", help="Write each provider's share of the slots to a table.")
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
        report_arms(result, as_json, per_user)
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


def show_audit(result: "Audit") -> None:
    among = f" of {result['items']:,}" if result["items"] else ""
    print("{users:,} lists of {n:,} show {items_shown:,}{among} items.\n".format(**result, among=among))
    for heading, figures in _SECTIONS.items():
        rows = [
            {
                "metric": name,
                "value": format(result[name], spec),
                "95% interval": _interval(result, name, spec),
                "": meaning.format(**result),
            }
            for name, spec, meaning in figures
            if result.get(name) is not None
            and (name != "evenness_on_offer" or result[name] != result["evenness"])
        ]
        if rows:
            show_table(rows, heading)
    items = [
        {"item": top["title"] or top["item"], "lists": f"{top['lists']:.1%}"} for top in result.top_items
    ]
    show_table(items, "Most shown items")
    if result.top_categories:
        shares = [
            {name: cell if name == "category" else f"{cell:.1%}" for name, cell in top.items()}
            for top in result.top_categories
        ]
        show_table(shares, "Each category's share")
    show_providers(result.providers, "history")


def _interval(result: "Audit", name: str, spec: str) -> str:
    low, high = result.get(f"{name}_low"), result.get(f"{name}_high")
    return "" if low is None else f"{low:{spec}} to {high:{spec}}"

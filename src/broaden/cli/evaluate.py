"""`broaden evaluate`."""

import sys
from itertools import groupby
from typing import TYPE_CHECKING, Any

import click

from broaden._numeric.progress import notes
from broaden.cli.figures import show_providers, show_rule_costs
from broaden.cli.files import check_output, check_table_outputs
from broaden.cli.options import fit_options, given, length_option, output_option, rule_options, score_option
from broaden.cli.output import emit, printable, show_table

if TYPE_CHECKING:
    from broaden.evaluation.sweep import Evaluation

# For each table: the column, its format, and the title.
_TABLES = [
    ("interests_covered_change", "+%", "Change in interests covered, as {interests_by}"),
    ("sameness_change", "+%", "Change in sameness, judged by {judged_by}"),
    ("near_duplicates_change", "+%", "Change in near-duplicates"),
    ("barely_known", "%", "Slots with barely known items"),
    ("evenness_gain", "+%", "Evenness gained"),
    ("provider_evenness_gain", "+%", "Evenness gained by {reach_by}"),
    ("coverage", "%", "Share of the catalogue shown"),
    ("at", ".2f", "Where the dial stands"),
]


def _share_or_table(context: click.Context, option: click.Parameter, text: str | None) -> float | str | None:
    if text is None:
        return None
    try:
        return float(text.removesuffix("%").replace(",", ".")) / (100 if text.endswith("%") else 1)
    except ValueError:
        return text


@click.command()
@click.argument("interactions", metavar="INTERACTIONS|CANDIDATES|MODEL")
@click.option("--report", metavar="FILE.html", help="Write a page of charts that works offline.")
@output_option
@click.option("--sweep", metavar="FILE", help="Write every metric at every setting to a table.")
@length_option
@click.option("--max-loss", metavar="SHARE", help="The accuracy that the advice may cost.  [default: 2%]")
@click.option("--favour", metavar="DIAL", help="variety, reach or both.  [default: both]")
@click.option("--method", "methods", multiple=True, metavar="NAME", help="Sweep this variety method, or all.")
@click.option("--reach-method", "reach_methods", multiple=True, metavar="NAME", help="The same for reach.")
@click.option("--steps", type=int, metavar="COUNT", help="Even steps along each dial.  [default: 10 uneven]")
@click.option(
    "--split", metavar="NAME", help="time, random, k-fold or leave-last-out.  [default: by time, if any]"
)
@click.option(
    "--held-out",
    metavar="SHARE|FILE",
    callback=_share_or_table,
    help="The share to hold out, or what users went on to do, or qrels. Candidates need a file.",
)
@click.option("--history", metavar="INTERACTIONS", help="For candidates: what users did before.")
@click.option("--folds", type=int, metavar="COUNT", help="For k-fold.  [default: 5]")
@click.option("--protocol", metavar="NAME", help="Candidates: full (default), sampled or held-out.")
@click.option("--users", metavar="COUNT|all", help="Measure at most so many.  [default: 10000]")
@click.option("--value", metavar="COLUMN", help="Count this column, such as price, in place of hits.")
@click.option("--full", is_flag=True, help="Add the slower and rarer metrics to --sweep.")
@rule_options
@score_option
@fit_options
def command(
    interactions: str,
    report: str | None,
    output: str | None,
    sweep: str | None,
    users: str | None,
    **options: Any,
) -> None:
    """Recommend a setting, and measure what each dial buys and costs.

    Holds interactions out, scores once, sweeps the methods along their dials, and gives the diversity that
    each reaches at 0, 1, 2, 5 and 10% loss of accuracy. Given --held-out FILE, it does the same for another
    ranker's candidates.
    """
    from broaden.evaluation.sweep import evaluate

    check_output(report)
    check_table_outputs(output, sweep)
    options = given(options)
    if users is not None:
        if users != "all" and not users.isdecimal():
            raise click.UsageError(f"--users is a count or 'all', not {users!r}")
        options["users"] = None if users == "all" else int(users)
    result = evaluate(interactions, **options)
    if sweep:
        emit(result.sweep, sweep)
    if report:
        result.report(report)
        notes.info("Wrote %s", report)
    if output or not sys.stdout.isatty():
        emit(result.table, output)
    if sys.stdout.isatty():
        _show(result)
    else:
        for line in str(result.recommendation).splitlines():
            notes.info("%s", line)


def _show(result: "Evaluation") -> None:
    """Print the evidence and then the advice, which so stays on the screen."""
    from broaden.evaluation.wording import UNKNOWN, percent, shown

    about, advice, table = result.about, result.recommendation, result.table.to_pylist()
    print(
        f"Plain lists of {about['n']} from {about['predictor'] or 'the candidates'}, for {about['users']:,} "
        f"users: {about['accuracy']} {table[0]['plain_accuracy']:.4f}"
    )
    for row in result.baselines:
        print(f"Baseline {row['predictor']}: {about['accuracy']} {row['accuracy']:.4f}")
    print(f"Held out: {about['held_out_as']}.")
    if errors := result.rating_accuracy:
        print(f"Predicted ratings: MAE {errors['mae']:.3f}, RMSE {errors['rmse']:.3f}")
    print()
    for column, spec, title in _TABLES:
        if shown(table[0].get(column), spec) != UNKNOWN:
            rows = [
                {"method": method, "dial": dial}
                | {percent(row["loss"], trim=True): shown(row[column], spec) for row in own}
                for (method, dial), own in groupby(table, lambda row: (row["method"], row["dial"]))
            ]
            show_table(rows, f"{title.format(**about)}, by accuracy lost")
    show_providers(result.providers, "plain")
    show_rule_costs(result.rule_costs)
    if advice.method != "plain":
        rows = [{k: cell for k, cell in row.items() if k != "meaning"} for row in advice.rows]
        show_table(
            rows, f"Recommended; accuracy is that of {advice.users:,} users who had no part in the choice"
        )
    print("\n".join(map(printable, str(advice).splitlines())))

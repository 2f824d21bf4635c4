"""`broaden evaluate`."""

import sys
from contextlib import suppress
from typing import Any

import click

from broaden._numeric.progress import notes
from broaden.cli.files import check_output, check_table_outputs
from broaden.cli.options import fit_options, given, length_option, output_option, rule_options, score_option
from broaden.cli.output import emit


def _share_or_table(context: click.Context, option: click.Parameter, text: str | None) -> float | str | None:
    with suppress(ValueError):
        return text and float(text.removesuffix("%").replace(",", ".")) / (100 if text.endswith("%") else 1)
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
@click.option("--subtopics", metavar="FILE", help="For queries: query, subtopic and item, to cover them.")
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
    from broaden.cli.figures import show_recommendation, show_trade_offs
    from broaden.evaluation.evaluate import evaluate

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
        show_trade_offs(result.table.to_pylist(), result.recommendation)
        if errors := result.rating_accuracy:
            print(f"Predicted ratings: MAE {errors['mae']:.3f}, RMSE {errors['rmse']:.3f}")
        baselines = {row["predictor"]: row["accuracy"] for row in result.baselines}
        show_recommendation(result.recommendation, baselines, result.providers, result.rule_costs)
    else:
        for line in str(result.recommendation).splitlines():
            notes.info("%s", line)

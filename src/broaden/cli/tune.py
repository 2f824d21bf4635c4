"""`broaden tune`, and `broaden refit`, which repeats a fit or a tuning on newer data."""

import json
from dataclasses import asdict
from typing import Any

import click

import broaden
from broaden._numeric.progress import notes
from broaden.cli.files import check_output
from broaden.cli.options import fit_options, given, length_option, rule_options, score_option
from broaden.errors import InputError


@click.command()
@click.argument("source", metavar="MODEL|INTERACTIONS|CANDIDATES")
@click.option("--max-loss", default="2%", show_default=True, metavar="SHARE", help="The accuracy to give up.")
@click.option("--favour", metavar="DIAL", help="variety, reach or both.  [default: both]")
@click.option("--held-out", metavar="INTERACTIONS", help="What users went on to do. Candidates need it.")
@click.option("--history", metavar="INTERACTIONS", help="For candidates: what users did before.")
@click.option("--subtopics", metavar="FILE", help="For queries: query, subtopic and item, to cover them.")
@click.option("--value", metavar="COLUMN", help="Count this column, such as price, in place of nDCG.")
@length_option
@click.option("--method", metavar="NAME", help="For variety.  [default: max-sum]")
@click.option("--reach-method", metavar="NAME", help="For reach.  [default: exposure]")
@click.option("--split", metavar="KIND", help="time, leave-last-out or random.  [default: by time, if any]")
@click.option("-o", "--output", metavar="FILE", help="The model or re-ranker to write.  [default: MODEL]")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@rule_options
@score_option
@fit_options
def command(source: str, output: str | None, as_json: bool, **options: Any) -> None:
    """Find the most diversity within a budget of accuracy, and store it."""
    from broaden.evaluation.tables import without_nan
    from broaden.modelfile import is_model_file

    is_model = is_model_file(source)
    output = output or (source if is_model else None)
    check_output(output, may_replace="source" if is_model else None)
    result = broaden.tune(source, **given(options))
    if output is not None:
        result.save(output)
    if as_json:
        print(json.dumps(without_nan(_summary(result))))
    else:
        _show(result)
    notes.info(f"Stored in {output}." if output else "Nothing was stored; -o FILE keeps the setting.")


@click.command()
@click.argument("source", metavar="MODEL")
@click.argument("interactions")
@click.option("-o", "--output", metavar="FILE", help="The model to write.  [default: MODEL]")
@click.option("--force", is_flag=True, help="Go on though the data are a stump, or the model is worse.")
@click.option("--max-loss", metavar="SHARE", help="The accuracy to give up.")
@click.option("--favour", metavar="DIAL", help="variety, reach or both.")
@click.option("--value", metavar="COLUMN", help="Count this column, such as price, in place of nDCG.")
@fit_options
def refit(source: str, interactions: str, output: str | None, **options: Any) -> None:
    """Fit and tune a model again on newer data, as it was before.

    MODEL stores the reading options, predictor, rules and budget. An option replaces its stored choice.
    """
    output = output or source
    check_output(output, may_replace="source")
    old = broaden.load(source)
    if not isinstance(old, broaden.Model):
        raise InputError(f"{source} is a re-ranker; make it again from new candidates with `broaden tune`")
    new = old.refit(interactions, **given(options))
    new.save(output)
    for name, model in (("Before", old), (f"Stored in {output}", new)):
        sizes = f"{model.data.n_users:,} users and {len(model.data.items):,} items"
        dials = f"variety {model.settings().variety:g} and reach {model.settings().reach:g}"
        notes.info("%s: %s, for %s, with %s.", name, model.predictor.name, sizes, dials)


def _summary(result: Any) -> dict[str, Any]:
    names = "params", "learned", "max_loss", "measure", "confirmed", "users", "plain", "tuned", "baselines"
    change = {name: asdict(estimate) for name, estimate in result.change.items()}
    figures = {"validation": asdict(result.validation), "change": change}
    figures |= {"rule_costs": result.rule_costs, "providers": result.providers}
    figures |= {"too_few_users": result.recommendation.too_few_users, "why": result.recommendation.why}
    return result.about | result.settings | {name: getattr(result, name) for name in names} | figures


def _show(result: Any) -> None:
    from broaden.cli.figures import show_recommendation

    show_recommendation(result.recommendation, result.baselines, result.providers, result.rule_costs)
    for name, value in result.params.items():
        print(f"The predictor's {name} is now {value:{'g' if isinstance(value, float) else ''}}.")
    if result.learned:
        print("Relevance is learned, since that gained on validation data.")

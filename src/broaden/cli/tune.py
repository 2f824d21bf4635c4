import json
from dataclasses import asdict
from typing import Any

import click

from broaden._numeric.progress import notes
from broaden.cli.figures import show_providers, show_rule_costs
from broaden.cli.files import check_output
from broaden.cli.options import fit_options, given, length_option, rule_options, score_option
from broaden.cli.output import show_table


@click.command()
@click.argument("source", metavar="MODEL|INTERACTIONS|CANDIDATES")
@click.option("--max-loss", default="2%", show_default=True, metavar="SHARE", help="The accuracy to give up.")
@click.option("--favour", metavar="DIAL", help="variety, reach or both.  [default: both]")
@click.option("--held-out", metavar="INTERACTIONS", help="What users went on to do. Candidates need it.")
@click.option("--history", metavar="INTERACTIONS", help="For candidates: what users did before.")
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
    import broaden
    from broaden.modelfile import is_model_file

    is_model = is_model_file(source)
    output = output or (source if is_model else None)
    check_output(output, may_replace="source" if is_model else None)
    result = broaden.tune(source, **given(options))
    if output is not None:
        result.save(output)
    if as_json:
        print(json.dumps(json.loads(json.dumps(_summary(result)), parse_constant=lambda _: None)))
    else:
        _show(result)
    notes.info(f"Stored in {output}." if output else "Nothing was stored; -o FILE keeps the setting.")


def _summary(result: Any) -> dict[str, Any]:
    names = "params", "learned", "max_loss", "measure", "confirmed", "users", "plain", "tuned", "baselines"
    change = {name: asdict(estimate) for name, estimate in result.change.items()}
    figures = {"validation": asdict(result.validation), "change": change}
    figures |= {"rule_costs": result.rule_costs, "providers": result.providers}
    return result.settings | {name: getattr(result, name) for name in names} | figures | result.about


def _show(result: Any) -> None:
    from broaden.evaluation.wording import between, percent

    settings = result.settings
    print("variety {variety:g} ({method}), reach {reach:g} ({reach_method})".format(**settings))
    if not settings["variety"] and not settings["reach"]:
        print("No setting was clearly within the budget, so the lists stay plain.")
    for name, value in result.params.items():
        print(f"The predictor's {name} is now {value:{'g' if isinstance(value, float) else ''}}.")
    if result.learned:
        print("Relevance is learned, since that gained on validation data.")
    print(f"On validation data, {result.measure} changed by {percent(result.validation.value, True)}.\n")
    rows = []
    for name, before in result.plain.items():
        is_repeat = name.endswith("_on_offer") and before == result.plain[name.removesuffix("_on_offer")]
        if before > 0 and name not in ("ild", "providers") and not is_repeat:
            after, change = result.tuned[name], result.change.get(name)
            gain = change.value if change else after / before - 1
            figures = {"plain": before, "tuned": after, "change": percent(gain, True)}
            rows.append(
                {"": name, **figures, "95% interval": between(change.low, change.high) if change else ""}
            )
    show_table(rows, f"On untouched data: {result.users:,} users")
    show_providers(result.providers, "plain")
    show_rule_costs(result.rule_costs)
    for name, accuracy in result.baselines.items():
        print(f"The {name} baseline's {result.measure} is {accuracy:.4g}.")
    print("Held out: {held_out_as}.".format(**result.about))
    print("Sameness is judged by {judged_by}, and interests by {interests_by}.".format(**result.about))

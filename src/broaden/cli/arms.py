"""How `broaden audit` prints an event store's arms."""

import json
import sys

from broaden.cli.figures import interval
from broaden.cli.output import emit, printable, show_table
from broaden.evaluation.arms import change_in_words
from broaden.evaluation.measures import METRICS
from broaden.evaluation.tables import Row, table_of_rows
from broaden.evaluation.wording import shown

_OF_LISTS = "seen_sameness", "sameness", "near_duplicates", "barely_known", "coverage", "evenness"
# Each figure's label and format.
_FIGURES = {
    "value_per_user": ("Value a user", ",.2f"),
    "purchases_per_user": ("Purchases a user", "#.3g"),
    "events_per_user": ("Events a user", "#.3g"),
    "click_rate": ("Clicks a list", "#.3g"),
    "conversion_rate": ("Conversions a list", "#.3g"),
    **{name: (METRICS[name].title(name), METRICS[name].spec) for name in _OF_LISTS},
    **{f"matched_{name}": (f"Matched {name}", METRICS[name].spec) for name in _OF_LISTS[-2:]},
}
_OF_THE_STORE = {
    "arms",
    "shelves",
    "control",
    "items",
    "experiment",
    "experiments",
    "summary",
    "decided_by",
    "split_ok",
}


def report_arms(result: Row, as_json: bool) -> None:
    arms = [
        *result["arms"],
        {"arm": "(all)"} | {key: result[key] for key in result if key not in _OF_THE_STORE},
        *({"arm": "(all)"} | shelf for shelf in result["shelves"]),
    ]
    if as_json:
        print(json.dumps(result))
        return
    if "summary" in result:
        print(
            printable(result["summary"]), end="\n\n", file=sys.stdout if sys.stdout.isatty() else sys.stderr
        )
    if not sys.stdout.isatty():
        names = dict.fromkeys(name for arm in arms for name in arm)
        emit(table_of_rows([names | arm for arm in arms], "arrow"), None)
        return
    if result["experiments"]:
        rows = [row for one in result["experiments"] for row in _arms_of(one)]
        show_table(rows, f"Experiments; the figures below are of number {result['experiment']}")
    for arm in arms:
        title = "{arm}: {users:,} users, {lists:,} lists, {clicks:,} clicks, {conversions:,} conversions"
        print(printable(title.format(**arm | ({"arm": f"Shelf {arm['shelf']!r}"} if "shelf" in arm else {}))))
        show_table(_figures(arm, result["control"]))
    print(f"Sameness and near-duplicates are judged by {result['judged_by']}.")
    print("Ranges are 95% intervals, however often you look. (all) is every list in the store.")
    print("Matched figures use as many users as the smallest arm has.")


def _arms_of(experiment: Row) -> list[Row]:
    when = {f"{name} (UTC)": (experiment[name] or "")[:16].replace("T", " ") for name in ("started", "ended")}
    return [
        {"": experiment["number"], **when, "arm": arm["name"], "share": arm["share"]}
        | {"settings": ", ".join(f"{name}={value!s:.40}" for name, value in arm["settings"].items())}
        for arm in experiment["arms"]
    ]


def _figures(arm: Row, control: str | None) -> list[Row]:
    rows = []
    for name, (label, spec) in _FIGURES.items():
        if arm.get(name) is None:
            continue
        ends = interval(arm, name, spec)
        rows.append({"": label, "value": shown(arm[name], spec) + (ends and f" ({ends})")})
        if "verdict" in arm:
            change = [arm.get(f"{name}_change{end}") for end in ("", "_low", "_high")]
            rows[-1][f"against {control}"] = change_in_words(*change) if f"{name}_change" in arm else ""
    return rows

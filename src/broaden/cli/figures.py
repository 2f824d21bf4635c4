"""Prints the figures of `audit`, `evaluate` and `tune`, each as the table of metrics describes it."""

from collections.abc import Mapping
from itertools import groupby
from typing import Any

from broaden.cli.output import printable, show_table
from broaden.evaluation.audit import Audit
from broaden.evaluation.judge import never_shown
from broaden.evaluation.measures import METRICS, SECTIONS
from broaden.evaluation.recommendation import Recommendation
from broaden.evaluation.tables import Row
from broaden.evaluation.wording import UNKNOWN, between, percent, shown

_PROVIDERS = 8
_ONLY_IN_THE_FILE = "sameness", "near_duplicates", "barely_known", "items_shown"  # no dial is chosen by them
_BEFORE = {"plain": "the plain lists", "history": "the history"}


def show_audit(result: Audit) -> None:
    among = f" of {result['items']:,}" if result["items"] else ""
    print("{users:,} lists of {n:,} show {items_shown:,}{among} items.\n".format(**result, among=among))
    for heading, section in SECTIONS.items():
        rows = [
            {
                "metric": name,
                "value": shown(result[name], metric.spec),
                "95% interval": interval(result, name, metric.spec),
                "": metric.meaning.format(**result),
            }
            for name, metric in section.items()
            if result.get(name) is not None and not _is_repeat(result, name)
        ]
        if rows:
            show_table(rows, heading)
    items = [
        {"item": top["title"] or top["item"], "lists": percent(top["lists"])} for top in result.top_items
    ]
    show_table(items, "Most shown items")
    if result.top_categories:
        shares = [
            {name: cell if name == "category" else percent(cell) for name, cell in top.items()}
            for top in result.top_categories
        ]
        show_table(shares, "Each category's share")
    _show_providers(result.providers, "history")


def _is_repeat(result: Audit, name: str) -> bool:
    return name.endswith("_on_offer") and result[name] == result[name.removesuffix("_on_offer")]


def interval(result: Row, name: str, spec: str) -> str:
    """Return the ends of a figure's interval, or nothing if it has none."""
    low, high = result.get(f"{name}_low"), result.get(f"{name}_high")
    return "" if low is None else f"{shown(low, spec)} to {shown(high, spec)}"


def show_trade_offs(table: list[Row], advice: Recommendation) -> None:
    """Print what each method does to the figures that decide, and where its dial stands, by the loss."""
    columns = {
        METRICS[name].change(name): ("+%", f"Change in {METRICS[name].title(name).lower()}")
        for name in advice.leading
        if METRICS[name].traded and name not in _ONLY_IN_THE_FILE
    }
    for column, (spec, title) in (columns | {"at": (".2f", "Where the dial stands")}).items():
        if shown(table[0][column], spec) != UNKNOWN:
            rows = [
                {"method": method, "dial": dial}
                | {percent(row["loss"], trim=True): shown(row[column], spec) for row in own}
                for (method, dial), own in groupby(table, lambda row: (row["method"], row["dial"]))
            ]
            show_table(rows, f"{title}, by {advice.about['measure']} lost")


def show_recommendation(
    advice: Recommendation, baselines: Mapping[str, float], providers: list[Row], rule_costs: list[Row]
) -> None:
    """Print the evidence and then the advice, which so stays on the screen."""
    about = advice.about
    print("Held out: {held_out_as}.".format(**about))
    print("Sameness is judged by {judged_by}, and interests by {interests_by}.".format(**about))
    for name, accuracy in baselines.items():
        print(f"The {name} baseline's {advice.accuracy} is {shown(accuracy, '#.3g')}.")
    print()
    _show_providers(providers, "plain")
    if rule_costs:
        show_table([_rule_cost(row) for row in rule_costs], f"What each rule does to {about['measure']}")
    rows = [{name: cell for name, cell in row.items() if name != "meaning"} for row in advice.rows]
    show_table(rows, f"Lists of {about['n']} on the test data: {advice.users:,} {about['who']}")
    print("\n".join(map(printable, str(advice).splitlines())))


def _rule_cost(row: Row) -> dict[str, Any]:
    change = {
        "change": percent(-row["cost"], True),
        "95% interval": between(-row["cost_high"], -row["cost_low"]),
    }
    return {name: row[name] for name in ("rule", "without", "with")} | change


def _show_providers(providers: list[Row], before: str) -> None:
    """Print who gains most over their share of `before`, and who is never shown."""
    unshown = never_shown(providers)
    for title, rows in (
        (f"Top gains over {_BEFORE[before]}", [row for row in providers if row["gain"] > 0]),
        (f"Never shown: {len(unshown):,} of {len(providers):,} providers", unshown),
    ):
        shares = [name for name in (before, "slots") if rows and rows[0][name] is not None]
        cells = [
            {"provider": row["provider"], "items": row["items"]}
            | {name: f"{row[name]:.2%}" for name in shares}
            for row in rows[:_PROVIDERS]
        ]
        if cells:
            show_table(cells, title)

"""Options that several commands share. Their names are the library's keywords."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
_BY_COLUMN = "The {} column: a name, a number from 1, or none."


def _together(*decorators: Decorator) -> Decorator:
    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def _columns(*roles: str) -> list[Decorator]:
    return [
        click.option(f"--{role}-column", metavar="COLUMN", help=_BY_COLUMN.format(role)) for role in roles
    ]


def _value(text: str) -> Any:
    """A number or a switch where the text spells one."""
    for convert in (int, float):
        try:
            return convert(text)
        except ValueError:
            pass
    return {"true": True, "false": False}.get(text.lower(), text)


def _pairs(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, Any] | None:
    pairs = {}
    for text in given:
        name, equals, value = text.partition("=")
        if not equals:
            raise click.BadParameter(f"write it as {option.metavar}, not {text!r}")
        pairs[name.strip()] = _value(value.strip())
    return pairs or None


def _amounts(
    context: click.Context, option: click.Parameter, given: tuple[str, ...]
) -> dict[str, Any] | None:
    if not given:
        return None
    from broaden.data.settings import amounts_in

    return amounts_in(given, str(option.name))


def read_ids_given(
    context: click.Context, option: click.Parameter, given: tuple[str, ...]
) -> list[Any] | None:
    """Return the ids in some arguments, each of which is an id, or @FILE for a file of them."""
    if not given:
        return None
    context.meta.setdefault("typed", {})[option.name] = given
    ids: list[Any] = []
    for text in given:
        if text.startswith("@") and (Path(text[1:]).exists() or Path(text[1:]).suffix):
            from broaden.io.rules import read_rule
            from broaden.io.tables import read_ids

            context.meta.setdefault("id files", []).append(text[1:])
            if option.name in ("allow", "exclude"):
                ids += read_rule(Path(text[1:]), option.name)
            else:
                ids += read_ids(text[1:], "user" if option.name == "users" else "item")
        else:
            ids.append(text)
    return ids


def ids_option(*names: str, help: str) -> Decorator:
    return click.option(*names, multiple=True, metavar="ID|@FILE", callback=read_ids_given, help=help)


reading_options = _together(
    *_columns("user", "item", "rating", "time", "event", "quantity"),
    click.option("--date-format", metavar="FORMAT", help="How dates are written, as in %d/%m/%Y."),
    click.option(
        "--event-weights",
        metavar="NAME=WEIGHT,...",
        help="What events count, as in 0=click,1=buy or view=0.5.",
    ),
    click.option("--like-from", type=float, metavar="RATING", help="The lowest rating that counts as liked."),
    click.option("--unrated", metavar="RATING", help="The rating that stands for none, such as 0; or none."),
    click.option("--half-life", metavar="DAYS", help="Halve an event's weight at this age: days, or 12h."),
    click.option(
        "--ordered",
        is_flag=True,
        default=None,
        help="There are no times, but each user's rows are oldest first.",
    ),
)

item_options = _together(
    click.option("--items", metavar="FILE", help="A table of items: titles, categories, other columns."),
    click.option("--vectors", metavar="FILE", help="Your own item vectors: .npy, Parquet or another table."),
    click.option(
        "--variants", metavar="COLUMN", help="Items that share this column's value are one product."
    ),
    *_columns("title", "category"),
)

similarity_options = _together(
    click.option(
        "--similarity",
        metavar="SOURCE",
        help="behaviour, categories, text, vectors, content, both or cosine.",
    ),
    click.option(
        "--clusters", type=int, metavar="COUNT", help="How many clusters clusdiv works with.  [default: 20]"
    ),
)

score_option = _together(
    *_columns("score"),
    click.option(
        "--lower-is-better/--higher-is-better", default=None, help="Which way scores run, as for distances."
    ),
)
length_option = click.option("-n", "n", type=int, metavar="N", help="Items in a list.  [default: 20]")
seed_option = click.option("--seed", type=int, metavar="S", help="For all that is random.  [default: 0]")
repeats_option = click.option(
    "--repeats/--no-repeats", default=None, help="Allow items that a user already has."
)
output_option = click.option(
    "-o", "--output", metavar="FILE", help="Write to a .csv, .tsv, .json, .jsonl, .parquet or .xlsx file."
)

fit_options = _together(
    click.option(
        "--predictor",
        metavar="NAME",
        help="ease, als, svd, item-knn, user-knn, content, blend, ...  [default: suits the data]",
    ),
    click.option(
        "--param",
        "params",
        multiple=True,
        metavar="NAME=VALUE",
        callback=_pairs,
        help="A parameter of the predictor.",
    ),
    click.option("--events", metavar="PATH|URL", help="Add the events that `broaden serve` has stored."),
    item_options,
    similarity_options,
    repeats_option,
    seed_option,
    reading_options,
)

rule_options = _together(
    ids_option("--allow", help="List only these items; a file may have each user's."),
    ids_option("--exclude", help="Never list these items; a file may have each user's."),
    ids_option("--pin", help="Put these items first."),
    click.option(
        "--where", multiple=True, metavar="CONDITION", help="Filter on an item column, as in 'price<20'."
    ),
    click.option(
        "--cap",
        "caps",
        multiple=True,
        metavar="COLUMN=COUNT",
        callback=_pairs,
        help="At most so many a brand, genre, ...",
    ),
    click.option("--min-score", type=float, metavar="SCORE", help="A relevance floor (the papers' T_H)."),
    click.option("--pool", type=int, metavar="COUNT", help="Candidates that the dials choose from."),
    *(
        click.option(*names, multiple=True, metavar="CONDITION=AMOUNT", callback=_amounts, help=help)
        for *names, help in (
            (
                "--boost",
                "boost",
                "Add relevance where a condition holds, as in 'margin>10=0.5'; below 0 buries.",
            ),
            ("--floor", "--floors", "floors", "At least so many in each list, as in 'genres=Comedy=2'."),
            ("--share", "--shares", "shares", "This share of everyone's slots, as in 'seller=local=0.2'."),
        )
    ),
    click.option("--reach-by", metavar="COLUMN", help="Let reach even out sellers, say, in place of items."),
)

list_options = _together(
    length_option,
    click.option("--variety", type=float, metavar="0..1", help="How unlike each other a list's items are."),
    click.option("--reach", type=float, metavar="0..1", help="How much of the catalogue gets shown."),
    click.option(
        "--method",
        metavar="NAME",
        help="For variety: max-sum (default), mmr, dpp, cover, calibrated, clusdiv, greedy, topic, "
        "quadratic, profile or random.",
    ),
    click.option("--reach-method", metavar="NAME", help="For reach: exposure (default) or popularity."),
    click.option("--page", type=int, metavar="P", help="A later page, which repeats nothing."),
    click.option("--explain", is_flag=True, default=None, help="Say why each item is there."),
    click.option("--titles", is_flag=True, default=None, help="Add each item's title to a file or a pipe."),
    rule_options,
    click.option(
        "--cluster-cap", type=int, metavar="COUNT", help="clusdiv's own threshold, in place of --variety."
    ),
    click.option("--bound", type=int, metavar="COUNT", help="Choose among this many best (random's B)."),
    click.option("--weight", type=float, metavar="W", help="The method's own weight, in place of --variety."),
    click.option(
        "--rank-threshold", type=float, metavar="SCORE", help="popularity's T_R, in place of --reach."
    ),
    click.option("--key", metavar="NAME", help="What popularity ranks by, lowest first; -NAME for highest."),
)


def given(options: dict[str, Any]) -> dict[str, Any]:
    """The library's keywords: only what the user gave, with the predictor's parameters among the rest."""
    kept = {name: value for name, value in options.items() if value is not None and value != ()}
    params = {name.replace("-", "_"): value for name, value in kept.pop("params", {}).items()}
    return params | kept


def split_settings(options: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The given options that concern lists, and those that concern fitting. Two concern both."""
    from broaden.data.settings import NAMES

    lists = given({name: value for name, value in options.items() if name in NAMES})
    fitting = given(
        {name: value for name, value in options.items() if name not in NAMES or name in ("seed", "repeats")}
    )
    return lists, fitting

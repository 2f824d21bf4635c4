"""The options that commands share, made from the library's tables of keywords."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial, reduce
from pathlib import Path
from typing import Any

import click

from broaden.data.fields import CommaList, ItemIds, PythonOnly, Switch, TypedIds, fields_of
from broaden.data.keywords import KEYWORDS, SimilarityOptions, flags_of
from broaden.data.reading import ReadOptions
from broaden.data.settings import SETTINGS, RuleOptions, Settings

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

_FIRST = "n", "variety", "method", "reach", "reach_method"
_OF_ITEMS = "items", "vectors", "variants", "title_column", "category_column"
_OF_SCORES = "score_column", "lower_is_better"
_OF_LOGS = [name for name in fields_of(ReadOptions) if name not in (*_OF_ITEMS, *_OF_SCORES, "events")]
FITS_TOO = "repeats", "seed"  # settings of a list that a fit also takes


def keyword_options(*names: str) -> Decorator:
    """Return the options for some of the library's keywords."""
    return _together(*(_option(name) for name in names if not isinstance(KEYWORDS[name], PythonOnly)))


def _together(*decorators: Decorator) -> Decorator:
    return lambda command: reduce(lambda inner, decorate: decorate(inner), reversed(decorators), command)


def _option(name: str) -> Decorator:
    field, default = KEYWORDS[name], getattr(Settings, name, None)
    if isinstance(field, Switch):
        return click.option("/".join(flags_of(name)), name, default=None, help=field.help)
    if isinstance(field, ItemIds):
        help = field.help + " A file may have each user's." * field.by_user
        return ids_option(*flags_of(name), name, help=help, by_user=field.by_user)

    def parse(context: click.Context, option: click.Parameter, texts: Sequence[str]) -> Any:
        return field.parse(name, texts) if texts else None

    help = field.help + (f" One of {', '.join(field.choices)}." if field.choices else "")
    help += "" if default is None else f"  [default: {default}]"
    return click.option(
        *flags_of(name), name, multiple=True, metavar=field.metavar, callback=parse, help=help
    )


def read_ids_given(
    context: click.Context, option: click.Parameter, words: Sequence[str], by_user: bool = False
) -> TypedIds | None:
    """Return the ids in some arguments, each of which is an id, several between commas, or @FILE."""
    ids = TypedIds()
    ids.words = words
    for word in words:
        if word.startswith("@") and ((path := Path(word[1:])).exists() or path.suffix or word[1:3] == "~/"):
            from broaden.io.rules import read_ids

            context.meta.setdefault("id files", []).append(word[1:])
            role = "user" if option.name == "users" else "item"
            ids += read_ids(path, role, by_user, is_feed=option.name == "after")
        else:
            ids.append(CommaList(word) if "," in word else word)
    return ids if words else None


def ids_option(*names: str, help: str, by_user: bool = False) -> Decorator:
    read = partial(read_ids_given, by_user=by_user)
    return click.option(*names, multiple=True, metavar="ID|@FILE", callback=read, help=help)


def _parameters(context: click.Context, option: click.Parameter, texts: Sequence[str]) -> dict[str, Any]:
    parameters = {}
    for text in texts:
        name, equals, value = map(str.strip, text.partition("="))
        if not equals:
            raise click.BadParameter(f"write it as {option.metavar}, not {text!r}")
        parameters[name.replace("-", "_")] = _number_or_switch(value)
    return parameters


def _number_or_switch(text: str) -> Any:
    for convert in (int, float):
        with suppress(ValueError):
            return convert(text)
    return {"true": True, "false": False}.get(text.lower(), text)


reading_options = keyword_options(*_OF_LOGS)
item_options = keyword_options(*_OF_ITEMS)
score_option = keyword_options(*_OF_SCORES)
length_option = keyword_options("n")
rule_options = keyword_options(*fields_of(RuleOptions))
list_options = keyword_options(*_FIRST, *(name for name in SETTINGS if name not in (*_FIRST, *FITS_TOO)))
model_options = keyword_options(*_OF_ITEMS, *fields_of(SimilarityOptions), *FITS_TOO, *_OF_LOGS)
fit_options = _together(
    keyword_options("predictor"),
    click.option(
        "--param",
        "params",
        multiple=True,
        metavar="NAME=VALUE",
        callback=_parameters,
        help="A parameter of the predictor.",
    ),
    keyword_options("events"),
    model_options,
)
output_option = click.option(
    "-o", "--output", metavar="FILE", help="Write to a .csv, .tsv, .json, .jsonl, .parquet or .xlsx file."
)


def given(options: dict[str, Any]) -> dict[str, Any]:
    """Return the library's keywords: only what the user gave, with the predictor's parameters among them."""
    kept = {name: value for name, value in options.items() if value is not None and value != ()}
    return kept.pop("params", {}) | kept

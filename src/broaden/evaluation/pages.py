"""Fill the templates in. Every value is escaped, so users' text stays text."""

from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from broaden.evaluation import wording
from broaden.io.atomic import atomic

_WORDING = ("between", "percent", "dials_in_words", "LABELS")


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("broaden.evaluation"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["shown"] = wording.shown
    environment.globals.update({name: getattr(wording, name) for name in _WORDING})
    return environment


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


def write_text(path: str | Path, text: str) -> None:
    with atomic(path) as temporary:
        temporary.write_text(text, encoding="utf-8")

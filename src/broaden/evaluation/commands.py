"""Spells the command, and the Python, that make lists from an evaluation's own inputs with a setting."""

import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from broaden.data.keywords import command_words
from broaden.evaluation.study import Study
from broaden.io.tables import is_path
from broaden.store import is_store

_IDS = ("allow", "exclude", "pin")
_MOST_VALUES = 30  # that are spelled out
_OF_LOGS = (
    "event_weights",
    "like_from",
    "half_life",
    "unrated",
    "rating_column",
    "time_column",
    "event_column",
    "quantity_column",
)


@dataclass(frozen=True, eq=False)
class Origin:
    """What was evaluated."""

    kind: str  # "interactions", "model" or "candidates"
    source: Any
    options: dict[str, Any]  # for reading and fitting

    @classmethod
    def of(cls, source: Any, study: Study) -> "Origin":
        """Return the inputs and options that give the study's ranker on all of the data."""
        options, data, test = study.options, study.data, study.test
        if study.model is not None:
            return cls("model", source, {})
        if study.candidates is not None:
            unread = () if "history" in options else _OF_LOGS  # they were for the held-out data
            return cls(
                "candidates", source, {name: one for name, one in options.items() if name not in unread}
            )
        options = options | ({"seed": study.seed} if study.seed else {})
        if (data.trend or data.is_ordered) and test.split.seen.times is None and "predictor" not in options:
            # The split trained without times, and with them the default would be another predictor.
            if "half_life" in options:
                options["predictor"] = test.model.own_predictor.name
            else:
                options = {name: one for name, one in options.items() if name != "ordered"}
                options["time_column"] = "none"
        return cls("interactions", source, options)

    @property
    def name(self) -> str:
        """Name the input, with no secret of a database's address."""
        if _is_address(self.source):
            return "the event store"
        return os.fspath(self.source) if is_path(self.source) else f"the given {self.kind}"

    def command(self, settings: Mapping[str, Any]) -> str | None:
        """Return the shell command, or None if something has no form there, as a data frame has not."""
        if not is_path(self.source):
            return None
        source = os.fspath(self.source)
        words = ["broaden", "rerank" if self.kind == "candidates" else "recommend"]
        words.append(
            '"$STORE"' if _is_address(source) else shlex.quote("./" * source.startswith("-") + source)
        )
        for name, value in {**self.options, **settings}.items():
            if (spelled := _words(name, value)) is None:
                return None
            words += spelled
        return " ".join(words)

    def code(self, settings: Mapping[str, Any]) -> str:
        """Return the Python, in which a name stands for each table or other large value."""
        source = _literal(self.kind, self.source)
        if self.kind == "candidates":
            return f"broaden.rerank({', '.join([source, *_keywords({**self.options, **settings})])})"
        if self.kind == "model":
            model = f"broaden.load({source})" if is_path(self.source) else "model"
        else:
            model = f"broaden.fit({', '.join([source, *_keywords(self.options)])})"
        return f"{model}.recommend({', '.join(_keywords(settings))})"


def _is_address(value: Any) -> bool:
    return is_store(value) and not Path(value).expanduser().is_file()


def _is_simple(value: Any) -> bool:
    if isinstance(value, Mapping):
        return _is_simple(list(value)) and _is_simple(list(value.values()))
    if isinstance(value, list | tuple | set):
        return len(value) <= _MOST_VALUES and all(map(_is_simple, value))
    return type(value) in (str, int, float, bool)


def _literal(name: str, value: Any) -> str:
    value = os.fspath(value) if is_path(value) and name not in _IDS else value
    is_table = name in ("interactions", "candidates", "history", "items", "vectors") and not is_path(value)
    is_secret = name in ("interactions", "history", "events") and _is_address(value)
    return repr(value) if _is_simple(value) and not is_table and not is_secret else name


def _keywords(options: Mapping[str, Any]) -> list[str]:
    return [f"{name}={_literal(name, value)}" for name, value in options.items()]


def _words(name: str, value: Any) -> list[str] | None:
    """Return one keyword's words for the shell, quoted."""
    if name in ("history", "events") and _is_address(value):
        return [f"--{name}", '"$STORE"']
    words = command_words(name, value)
    return None if words is None else list(map(shlex.quote, words))

"""How a service is set up, and how its arms are read from text."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from broaden.data.fields import ItemIds, Number
from broaden.data.ids import Ids, key_of
from broaden.data.settings import SETTINGS, parse_settings
from broaden.errors import InputError
from broaden.io.rules import id_list
from broaden.store.experiments import Arm

_SHARE = Number("An arm's part of the users, against the other arms'.", low=1e-9, high=1e9)


@dataclass(frozen=True)
class Options:
    model: str  # the file of a model or a re-ranker
    events: str = field(repr=False)  # a path, or a URL that may hold a password
    reranker: str | None = None
    api_key: str | None = field(default=None, repr=False)
    arms: tuple[Arm, ...] = ()
    period: float = 600  # seconds in which a user's showings count once
    fade_after: int = 5  # periods; 0 never fades
    keep_impressions: float | None = None  # days; None keeps them all
    workers: int = 1
    root_path: str = ""  # a prefix that a proxy leaves on each path
    temporary: bool = False  # the store is removed when the service stops

    def __post_init__(self) -> None:
        if len({arm.name for arm in self.arms}) < len(self.arms):
            raise InputError("two arms have the same name")
        if not re.fullmatch(r"(/[\w~-][\w.~-]*)*", self.root_path):
            raise InputError(f"a root path looks like /recommender, not {self.root_path!r}")

    def for_items(self, items: Ids) -> "Options":
        """Return the options with the arms' ids as a store keeps them, and without any file's header."""

        def stored(name: str, value: Any) -> Any:
            is_ids = isinstance(SETTINGS[name], ItemIds)
            return list(map(key_of, id_list(value, known=items))) if is_ids else value

        arms = (
            replace(arm, settings={k: stored(k, v) for k, v in arm.settings.items()}) for arm in self.arms
        )
        return replace(self, arms=tuple(arms))


def parse_arm(text: str) -> Arm:
    """Read an arm from `NAME` or `NAME:variety=0.4,cap=brand=2,share=2`."""
    name, _, rest = map(str.strip, text.partition(":"))
    # A value may hold commas, so only one before `NAME=` starts the next setting.
    parts = re.split(r",(?=\s*[\w-]+\s*=)", rest) if rest else []
    if not name or "=" in name or not all("=" in part for part in parts):
        raise InputError(f"an arm looks like wide:variety=0.4,reach=0.3, not {text!r}")
    pairs = [(key.strip(), value.strip()) for key, value in (part.split("=", 1) for part in parts)]
    # The rule of the same name has a condition, as in share=seller=local=0.2.
    shares = [(key, value) for key, value in pairs if key == "share" and "=" not in value]
    try:
        settings = parse_settings(pair for pair in pairs if pair not in shares)
        ids = {key: _ids(texts) for key, texts in settings.items() if isinstance(SETTINGS[key], ItemIds)}
        return Arm(name, settings | ids, _SHARE.parse("share", ["1", *(value for _, value in shares)]))
    except InputError as error:
        raise InputError(f"arm {name!r}: {error}") from None


def _ids(texts: list[str]) -> list[Any]:
    """Return the ids in some texts, each of which lists them with commas or is @FILE."""
    lists = [id_list(Path(text[1:]), "item") if text.startswith("@") else text.split(",") for text in texts]
    return [item for items in lists for item in items]

"""How a service is set up, and how users are split among arms."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import xxhash

from broaden.data.fields import Number
from broaden.data.settings import parse_settings
from broaden.errors import InputError

DIALS = "variety", "reach", "method", "reach_method"
_SHARE = Number("An arm's part of the users, against the other arms'.", low=1e-9, high=1e9)


@dataclass(frozen=True)
class Arm:
    name: str
    dials: dict[str, Any]
    share: float = 1.0

    @classmethod
    def parse(cls, text: str) -> "Arm":
        """Read an arm from `NAME` or `NAME:variety=0.4,reach=0.3,share=2`."""
        name, _, rest = map(str.strip, text.partition(":"))
        pairs = [re.split(r"\s*=\s*", pair.strip(), maxsplit=1) for pair in rest.split(",") if rest]
        keys = *DIALS, "share"
        is_known = all(len(pair) == 2 and pair[0].replace("-", "_") in keys for pair in pairs)
        if not name or "=" in name or not is_known:
            raise InputError(
                f"an arm looks like wide:variety=0.4,reach=0.3 and may set {', '.join(keys)}; not {text!r}"
            )
        try:
            share = _SHARE.parse("share", ["1", *(value for key, value in pairs if key == "share")])
            return cls(name, parse_settings((key, value) for key, value in pairs if key != "share"), share)
        except InputError as error:
            raise InputError(f"arm {name!r}: {error}") from None

    def draw(self, user: str) -> float:
        """An exponential draw, fixed for this arm and user. It is the lowest as often as the share says."""
        bits = xxhash.xxh3_64_intdigest(f"{self.name}\0{user}".encode())
        return -math.log((bits + 1) / 2**64) / self.share


def arm_of(user: str | None, arms: Iterable[Arm]) -> Arm | None:
    """A user's arm, by rendezvous hashing: a new arm takes users from the others, and moves no one else."""
    return None if user is None else min(arms, key=lambda arm: arm.draw(user), default=None)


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

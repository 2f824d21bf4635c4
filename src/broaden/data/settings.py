"""The settings of one call, checked."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

from broaden.errors import InputError, check_number

MAX_PAGE = 1000
MAX_RULES = 100  # of each kind

# A paper's own parameter names its method, unless the call names one.
_IMPLIED = {
    "cluster_cap": ("method", "clusdiv"),
    "bound": ("method", "random"),
    "rank_threshold": ("reach_method", "popularity"),
    "key": ("reach_method", "popularity"),
    "reach_by": ("reach_method", "exposure"),
}
_KINDS: dict[str, tuple[Any, str]] = {
    **dict.fromkeys(("explain", "titles", "repeats", "fallback"), (bool, "True or False")),
    "where": (str | list | tuple | set | Mapping, "'price<20', or a list of such conditions"),
    "caps": (Mapping, "{'brand': 2}"),
    "boost": (Mapping, "{'margin>10': 0.5}"),
    "floors": (Mapping, "{'genres=Comedy': 2}"),
    "shares": (Mapping, "{'seller=local': 0.2}"),
    "reach_by": (str, "'seller'"),
    "fade": (Mapping, "{item: 1.5}"),
}
_AMOUNTS: dict[str, tuple[Any, ...]] = {
    "boost": ("boost", Real, -1e6, 1e6),
    "floors": ("floor", Integral, 0, 10**9),
    "shares": ("share", Real, 0, 1),
}


@dataclass(frozen=True, eq=False)
class Settings:
    n: int = 20
    variety: float = 0.0
    reach: float = 0.0
    method: str = "max-sum"
    reach_method: str = "exposure"
    reach_by: str | None = None  # an item column, whose labels are evened out in place of the items
    page: int = 1
    pool: int | None = None  # how many candidates the dials choose from
    seed: int = 0
    explain: bool = False
    titles: bool = False
    repeats: bool | None = None  # whether what a user has seen and liked may be listed; see Exclusions.seen
    fallback: bool = True

    # The methods' own parameters, in place of the dials.
    cluster_cap: int | None = None
    bound: int | None = None
    weight: float | None = None
    min_score: float | None = None
    rank_threshold: float | None = None
    key: Any = None

    # Rules.
    allow: Any = None
    exclude: Any = None
    where: Any = None
    caps: Any = None
    pin: Any = None
    fade: Mapping[Any, float] | None = None
    boost: Mapping[str, float] | None = None
    floors: Mapping[str, int] | None = None
    shares: Mapping[str, float] | None = None

    def __post_init__(self) -> None:
        for name in ("n", "pool", "cluster_cap", "bound"):
            check_number(name, getattr(self, name), Integral, 1, math.inf)
        check_number("page", self.page, Integral, 1, MAX_PAGE)
        check_number("seed", self.seed, Integral, 0, 2**63 - 1)
        check_number("variety", self.variety, Real, 0, 1)
        check_number("reach", self.reach, Real, 0, 1)
        check_number("weight", self.weight, Real, 0, 1e6)
        for name in ("min_score", "rank_threshold"):
            check_number(name, getattr(self, name), Real, -math.inf, math.inf)
        for name, (kinds, example) in _KINDS.items():
            if (given := getattr(self, name)) is not None and not isinstance(given, kinds):
                raise InputError(f"{name} must be like {example}, not {type(given).__name__}")
        for name in ("cluster_cap", "rank_threshold", "key", "reach_by"):
            kind, method = _IMPLIED[name]
            if getattr(self, name) is not None and getattr(self, kind) != method:
                raise InputError(f"{name} belongs to {kind} {method!r}, not to {getattr(self, kind)!r}")
        for name, (noun, *bounds) in _AMOUNTS.items():
            if len(rules := getattr(self, name) or {}) > MAX_RULES:
                raise InputError(f"{name} takes at most {MAX_RULES} conditions, not {len(rules):,}")
            for condition, amount in rules.items():
                check_number(f"the {noun} {condition!r}", "None" if amount is None else amount, *bounds)
        if self.weight is not None and self.method in ("clusdiv", "random"):
            raise InputError(f"method {self.method!r} takes no weight")

    @classmethod
    def of(cls, options: Mapping[str, Any], defaults: Mapping[str, Any] | None = None) -> "Settings":
        """Return a call's keywords over stored defaults. `None` stands for a keyword that was not given."""
        given = {name: value for name, value in options.items() if value is not None}
        merged = {**(defaults or {}), **given}
        for name, value in given.items():
            if name not in NAMES:
                raise InputError(f"unknown setting {name!r}; choose from {', '.join(NAMES)}")
            if isinstance(value, Iterator):  # a rule may be read more than once
                merged[name] = list(value)
            # Beside a dial, `bound` only narrows the pool of whichever method is in force.
            narrows = name == "bound" and (merged.get("variety", 0) != 0 or "weight" in merged)
            if name in _IMPLIED and _IMPLIED[name][0] not in given and not narrows:
                merged.update([_IMPLIED[name]])
        return cls(**merged)

    @property
    def varies(self) -> bool:
        if self.method == "random" and self.bound is not None:
            return True
        return self.cluster_cap is not None or (self.variety if self.weight is None else self.weight) > 0

    @property
    def reaches(self) -> bool:
        return self.reach > 0 or self.rank_threshold is not None


NAMES = tuple(field.name for field in fields(Settings))


def amounts_in(texts: Iterable[str], rule: str) -> dict[str, float]:
    """Read a rule from texts such as `margin>10=0.5`, `genres=Comedy:2` or `seller=local=20%`."""
    amounts: dict[str, float] = {}
    for text in texts:
        found = re.fullmatch(
            r"(.+[<>=].*)[=:]\s*([-+]?(?:\d{1,9}(?:\.\d*)?|\.\d+))\s*(%?)", text[:1000], re.DOTALL
        )
        if not found:
            raise InputError(
                f"{rule} takes a condition and an amount, as in 'genres=Comedy=2', not {text[:60]!r}"
            )
        amounts[found[1]] = (
            float(found[2]) / 100 if found[3] else (float if "." in found[2] else int)(found[2])
        )
    return amounts

"""The settings of a list: the one table that declares them, and `Settings`, which holds a call's values.

Each keyword's line gives its type, bounds and help. The checks, the command line and the service's parameters
are all made from it. `None` stands for a keyword that was not given.
"""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Protocol, SupportsIndex, TypeAlias, TypedDict

from broaden.data.fields import (
    Amounts,
    Conditions,
    Count,
    Field,
    ItemIds,
    Number,
    PythonOnly,
    Switch,
    fields_of,
)
from broaden.errors import InputError


class DataFrame(Protocol):
    """A pandas, Polars or Arrow table."""

    @property
    def columns(self) -> Any: ...


Id: TypeAlias = int | str | float | SupportsIndex
IdList: TypeAlias = Id | Iterable[Any] | os.PathLike[str] | DataFrame

SCREENFUL = 10  # the last items of `after`, which `variety` looks back at
_METHODS = "max-sum mmr dpp cover calibrated clusdiv greedy topic quadratic profile random"


class _Dials(TypedDict, total=False):
    """The settings that each call names in its signature."""

    n: Annotated[int | None, Count("Items in a list.", "N")]
    variety: Annotated[float | None, Number("How unlike each other a list's items are.", "0..1", 0, 1)]
    reach: Annotated[float | None, Number("How much of the catalogue gets shown.", "0..1", 0, 1)]


class RuleOptions(TypedDict, total=False):
    """Which items a list may hold, and how many candidates it is chosen from. See docs/rules.md."""

    allow: Annotated[IdList | Mapping[Any, IdList] | None, ItemIds("List only these items.", by_user=True)]
    exclude: Annotated[IdList | Mapping[Any, IdList] | None, ItemIds("Never list these items.", by_user=True)]
    pin: Annotated[IdList | None, ItemIds("Put these items first.")]
    where: Annotated[
        str | Sequence[str] | set[str] | Mapping[str, Any] | None,
        Conditions("Filter on an item column, as in 'price<20'."),
    ]
    min_score: Annotated[float | None, Number("The lowest score to list (the papers' T_H).", "SCORE")]
    caps: Annotated[
        Mapping[str, int] | None,
        Amounts(
            "At most so many of each label in a list, as in 'brand=2'.",
            "COLUMN=COUNT",
            alias="cap",
            example="{'brand': 2}",
            amount=Count("cap", low=0),
        ),
    ]
    spacing: Annotated[
        Mapping[str, int] | None,
        Amounts(
            "No label twice in so many places in a row, as in 'author=4'.",
            "COLUMN=PLACES",
            example="{'author': 4}",
            amount=Count("spacing", high=1000),
        ),
    ]
    boost: Annotated[
        Mapping[str, float] | None,
        Amounts(
            "Add relevance where a condition holds, as in 'margin>10=0.5'; below 0 buries.",
            "CONDITION=AMOUNT",
            example="{'margin>10': 0.5}",
            amount=Number("boost", low=-1e6, high=1e6),
        ),
    ]
    floors: Annotated[
        Mapping[str, int] | None,
        Amounts(
            "At least so many in each list, as in 'genres=Comedy=2'.",
            "CONDITION=COUNT",
            alias="floor",
            example="{'genres=Comedy': 2}",
            amount=Count("floor", low=0, high=10**9),
        ),
    ]
    shares: Annotated[
        Mapping[str, float] | None,
        Amounts(
            "At least this share of everyone's slots, as in 'seller=local=0.2'.",
            "CONDITION=SHARE",
            alias="share",
            example="{'seller=local': 0.2}",
            amount=Number("share", low=0, high=1),
        ),
    ]
    fade: Annotated[
        Mapping[Any, float] | None,
        PythonOnly("The relevance to take from each of some items.", takes=Mapping, example="{item: 1.5}"),
    ]
    reach_by: Annotated[
        str | None,
        Field("Let reach even out sellers, say, in place of items.", "COLUMN", takes=str, example="'seller'"),
    ]
    pool: Annotated[int | None, Count("How many candidates the dials choose from.")]
    page: Annotated[int | None, Count("A later page: the list after those before it.", "P", high=1000)]
    fallback: Annotated[bool | None, Switch("Top a short list up with popular items.")]
    key: Annotated[
        str | Mapping[Any, float] | None, Field("What popularity ranks by, lowest first; -NAME for highest.")
    ]


class MethodOptions(TypedDict, total=False):
    """The variety methods' own parameters. See docs/dials.md."""

    cluster_cap: Annotated[int | None, Count("clusdiv's own threshold, in place of variety.")]
    bound: Annotated[int | None, Count("Choose among this many best (random's B).")]
    weight: Annotated[float | None, Number("The method's own weight, in place of variety.", "W", 0, 1e6)]
    seed: Annotated[int | None, Count("For all that is random.", "S", 0, 2**63 - 1)]


class ListOptions(RuleOptions, MethodOptions, total=False):
    """The settings of a list, beside `n` and the two dials. See docs/lists.md."""

    method: Annotated[str | None, Field("The method for variety.", choices=tuple(_METHODS.split()))]
    reach_method: Annotated[str | None, Field("The method for reach.", choices=("exposure", "popularity"))]
    rank_threshold: Annotated[float | None, Number("popularity's T_R, in place of reach.", "SCORE")]
    after: Annotated[
        IdList | Mapping[Any, IdList] | None,
        ItemIds("Go on below these items, which are on screen already, top first.", by_user=True),
    ]
    explain: Annotated[bool | None, Switch("Say why each item is there.")]
    titles: Annotated[bool | None, Switch("Add each item's title.")]
    repeats: Annotated[bool | None, Switch("Allow items that a user already has.")]


SETTINGS = fields_of(_Dials, ListOptions)

# A paper's own parameter names its method, unless the call names one.
_IMPLIED = {
    "cluster_cap": ("method", "clusdiv"),
    "bound": ("method", "random"),
    "rank_threshold": ("reach_method", "popularity"),
    "key": ("reach_method", "popularity"),
    "reach_by": ("reach_method", "exposure"),
}


@dataclass(frozen=True, eq=False)
class Settings:
    """One call's settings, checked, with the default of each that was not given."""

    n: int = 20
    variety: float = 0.0
    reach: float = 0.0
    method: str = "max-sum"
    reach_method: str = "exposure"
    reach_by: str | None = None
    after: Any = None
    page: int = 1
    pool: int | None = None
    seed: int = 0
    explain: bool = False
    titles: bool = False
    repeats: bool | None = None  # whether what a user has seen and liked may be listed; see Mask.seen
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
    spacing: Mapping[str, int] | None = None
    pin: Any = None
    fade: Mapping[Any, float] | None = None
    boost: Mapping[str, float] | None = None
    floors: Mapping[str, int] | None = None
    shares: Mapping[str, float] | None = None

    def __post_init__(self) -> None:
        for name, field in SETTINGS.items():
            if (value := getattr(self, name)) is not None:
                field.check(name, value)
        for name, (kind, method) in _IMPLIED.items():
            if name != "bound" and getattr(self, name) is not None and getattr(self, kind) != method:
                raise InputError(f"{name} belongs to {kind} {method!r}, not to {getattr(self, kind)!r}")
        if self.weight is not None and self.method in ("clusdiv", "random"):
            raise InputError(f"method {self.method!r} takes no weight")

    @classmethod
    def of(cls, options: Mapping[str, Any], defaults: Mapping[str, Any] | None = None) -> "Settings":
        """Return a call's keywords over stored defaults. `None` stands for a keyword that was not given."""
        given = {name: value for name, value in options.items() if value is not None}
        merged = {**(defaults or {}), **given}
        for name, value in given.items():
            if name not in SETTINGS:
                raise InputError(f"unknown setting {name!r}; choose from {', '.join(SETTINGS)}")
            # A rule may be read more than once, and after its caller has changed it.
            if isinstance(value, Iterator | list | dict | set):
                merged[name] = list(value) if isinstance(value, Iterator) else value.copy()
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


def parse_settings(pairs: Iterable[tuple[str, str]]) -> dict[str, Any]:
    """Return the keywords that some names and texts spell, such as `("cap", "brand=2")`."""
    texts, names = defaultdict(list), {field.alias: name for name, field in SETTINGS.items()}
    for given, text in pairs:
        name = names.get(given) or given.replace("-", "_")
        if name not in SETTINGS or isinstance(SETTINGS[name], PythonOnly):
            raise InputError(f"unknown setting {given!r}")
        texts[name].append(text)
    return {name: SETTINGS[name].parse(name, own) for name, own in texts.items()}

"""Which column is which: the names that people give them."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

from broaden.data.reading import Reading, option
from broaden.errors import InputError
from broaden.progress import notes

if TYPE_CHECKING:
    from broaden.data.sheet import Sheet

_ID = "(id|ids|idx|index|code|no|nr|number|key|uuid)"
_PEOPLE = "(user|customer|visitor|client|member|reviewer|shopper|buyer|reader|listener|viewer|player|person)"
_THINGS = (
    "(item|movie|film|product|article|book|song|track|video|game|joke|recipe|anime|news|content|"
    "stock|sku|isbn|asin|business|listing|document|doc)"
)
_DURATIONS = "(?!.*(play|watch|dwell|read|run|view|listen|total|cook|prep|load)(ing)?time$|.*(birth|release))"

# For each role, patterns from the surest to the least sure. Names are compared without case or punctuation.
_NAMES = {
    "user": (
        f"{_PEOPLE}{_ID}?|uid|custid",
        f".*{_PEOPLE}{_ID}|{_PEOPLE}(name|email)|users|(account|profile|household|query){_ID}?|qid",
        f"session{_ID}?|email",
    ),
    "item": (
        f"(?!(stock|content)$){_THINGS}{_ID}?|iid",
        f".*{_THINGS}{_ID}|.*(sku|asin)|items|ean|upc|gtin|(artist|album|app|course|place|venue|post|page){_ID}?",
        f"brand{_ID}|{_THINGS}(name|title)|artistname|title|url",
    ),
    "rating": (
        f"({_THINGS}|user|star|review)?(ratings?|stars)|rate",
        "score|overall|vote|grade|liked?|label|value",
    ),
    "time": (
        "time|timestamp|datetime|ts|(event|unix)(time|timestamp)",
        "date|created(at|on)?|(order|invoice|purchase|event|review|visit)date|ratedat",
        f"{_DURATIONS}.*(time|timestamp|(?<!up)(?<!candi)date)(utc|ms)?|timestamp.*|(updated|occurred)at|day",
    ),
    "event": ("(event|action|behaviou?r|interaction|activity)(type|name)?", "type"),
    "quantity": (
        "quantity|qty|count|(play|listen|view|click|purchase)(s|counts?)|units",
        "weight|frequency|hours|playtime|.+(quantity|qty)|quantity.+",
    ),
    "score": (
        "scores?",
        "predictions?|pred|est|estimate|relevance|probability|prob|logit|.+score|predicted.*",
        "rating",
    ),
    "rank": ("rank|ranking|position|pos",),
    "title": (f"{_THINGS}?title", f"{_THINGS}?name|headline", f"{_THINGS}?description"),
    "category": (
        f"{_THINGS}?(genres?|category|categories)",
        "category.+|.+category|tags?|topics?|department|section",
    ),
    "brand": ("brand|brandname",),
    "price": ("price|unitprice",),
    "id": (f"{_ID}|identifier",),
}
_PATTERNS = {role: [re.compile(pattern) for pattern in patterns] for role, patterns in _NAMES.items()}


def squeezed(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.lower())


@lru_cache(maxsize=4096)
def _sureness(name: str, role: str) -> int | None:
    name = squeezed(re.sub(r":(token|float)$|\(.*\)|\[.*\]", "", name[:100]))  # drop types and units
    return next((tier for tier, pattern in enumerate(_PATTERNS[role]) if pattern.fullmatch(name)), None)


def is_column_name(text: str) -> bool:
    return any(_sureness(text, role) is not None for role in _PATTERNS)


def plausible(names: Sequence[str], role: str) -> list[str]:
    """The names that fit a role best."""
    tiers = [(tier, name) for name in names if (tier := _sureness(name, role)) is not None]
    best = min((tier for tier, _ in tiers), default=None)
    return [name for tier, name in tiers if tier == best]


def named(names: Sequence[str], asked: str) -> str | None:
    """The column that a user means, whatever their case and punctuation."""
    if asked in names:
        return asked
    return next((name for name in names if squeezed(name) == squeezed(asked) != ""), None)


def listed(names: Sequence[object], most: int = 12) -> str:
    shown = ", ".join(repr(str(name)[:60]) for name in names[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")


def asked_columns(
    sheet: "Sheet", roles: Sequence[str], reading: Reading, strict: bool
) -> dict[str, str | None]:
    """The columns that options name. Unless `strict`, an option may be meant for another table."""
    found: dict[str, str | None] = {}
    for role in roles:
        if (asked := reading.column(role)) is None:
            continue
        own = strict or role in ("score", "title", "category")
        name = named(sheet.names, asked) if own or sheet.has_header else None
        if name is None and own and asked.isdecimal() and 1 <= int(asked) <= len(sheet.names):
            name = sheet.names[int(asked) - 1]
        if name is not None or asked.lower() in ("", "none"):
            found[role] = name
        elif own:
            raise sheet.error(f"no column {asked!r} for the {role}; the columns are {listed(sheet.names)}")
    return found


def assign(
    sheet: "Sheet", roles: Sequence[str], reading: Reading, needed: Sequence[str], strict: bool = True
) -> dict[str, str]:
    """The column for each role that has one. Without a header, the first four roles come in order."""
    found = asked_columns(sheet, roles, reading, strict)
    for place, role in enumerate(roles):
        free = [name for name in sheet.names if name not in found.values()]
        if role in found:
            continue
        if sheet.has_header:
            fits = plausible(free, role)
        else:
            fits = [name for name in sheet.names[place : place + 1] if place < 4 and name in free]
        if len(fits) > 1:
            remedy = f"choose with {option(f'{role}_column')}" if role != "rank" else "keep one"
            raise sheet.error(f"the {role} could be {' or '.join(map(repr, fits[:5]))}; {remedy}")
        if fits:
            found[role] = fits[0]
    for role in needed:
        if found.get(role) is None:
            raise sheet.error(
                f"no {role} column among {listed(sheet.names)}; name it with {option(f'{role}_column')}"
            )
    taken = {role: name for role in roles if (name := found.get(role)) is not None}
    if len(set(taken.values())) < len(taken):
        raise InputError(f"one column cannot have two roles: {_described(sheet, taken)}")
    return taken


def _described(sheet: "Sheet", taken: dict[str, str]) -> str:
    spell = repr if sheet.has_header else "column {}".format
    return ", ".join(f"{role} = {spell(name)}" for role, name in taken.items())


def report(sheet: "Sheet", taken: dict[str, str]) -> None:
    """The one line that says what was taken for what."""
    unused = [name for name in sheet.names if name not in taken.values()]
    rest = f"; not used: {listed(unused, 6)}" if unused and "user" in taken else ""
    notes.info("%s: %s%s", sheet.name, _described(sheet, taken), rest)

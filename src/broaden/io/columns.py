"""Finds the column for each role, in any table: an option settles it, or else the lowest cost in `roles`."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import TypeVar

from broaden._numeric.progress import notes
from broaden.data.ids import Ids
from broaden.data.names import HINTED, UNNAMED, best_matches, listed, name_rank, named
from broaden.data.reading import Reading, option
from broaden.errors import InputError
from broaden.io.roles import COSTS, LIKELY, NEVER, Claim
from broaden.io.sheet import Sheet

IDS = ("user", "item")
FACTS = ("title", "description", "category", "brand", "price")  # of items; of equal columns the first will do
_MOST_RIVALS = 12
_Choice = TypeVar("_Choice")


def asked_columns(
    sheet: Sheet, roles: Sequence[str], reading: Reading, strict: bool, numbered: bool = False
) -> dict[str, str | None]:
    """Return the columns that options name, with None for a role that is switched off.

    Unless `strict`, an option may be meant for another table: a name counts if the header has it, and a
    number only with `numbered`.
    """
    found: dict[str, str | None] = {}
    for role in roles:
        if (asked := reading.column(role)) is None:
            continue
        own = strict or role in ("score", "title", "category") or (numbered and asked.isdecimal())
        name = named(sheet.names, asked) if own or sheet.has_header else None
        if name is None and own and asked.isdecimal() and 1 <= int(asked) <= len(sheet.names):
            name = sheet.names[int(asked) - 1]
        if name is not None or asked.lower() in ("", "none"):
            found[role] = name
        elif own:
            raise sheet.error(f"no column {asked!r} for the {role}; the columns are {listed(sheet.names)}")
    return found


def free_columns(sheet: Sheet, found: Mapping[str, str | None]) -> list[str]:
    return [name for name in sheet.names if name not in found.values()]


def find_columns(
    sheet: Sheet,
    roles: Sequence[str],
    given: Mapping[str, str | None],
    needed: Sequence[str] = (),
    is_log: bool = False,
) -> dict[str, str]:
    """Return `given` with a column for each role that it leaves open, where one fits. Doubt is refused.

    Without a header, the needed roles take the free columns in order.
    """
    found = dict(given)
    if not sheet.has_header:
        found |= zip((role for role in needed if role not in found), free_columns(sheet, found), strict=False)
    else:
        found |= _ids(sheet, [role for role in IDS if role in roles and role not in found], found, is_log)
        for role in (role for role in COSTS if role in roles and role not in found and role not in IDS):
            if any(found.get(each) is None for each in needed if each in IDS):
                break
            best = _cheapest(_costs(sheet, role, found, is_log))
            if len(best) > 1 and role == "time" and name_rank(best[0], role) >= HINTED:
                notes.warning("%s; no time is read", _doubt(sheet, role, best))
            elif len(best) > 1 and role not in FACTS:
                raise _doubt(sheet, role, best)
            elif best:
                found[role] = best[0]
    for role in needed:
        if found.get(role) is None:
            raise _doubt(sheet, role, [])
    taken = {role: name for role in (*roles, *found) if (name := found.get(role)) is not None}
    exclusive = [name for role, name in taken.items() if role not in FACTS]
    if len(set(exclusive)) < len(exclusive):
        raise InputError(f"one column cannot have two roles: {_described(sheet, taken)}")
    return taken


def key_column(sheet: Sheet, known: Ids, reading: Reading) -> str:
    """Find the ids in a table with a row for each item."""
    asked = asked_columns(sheet, ["item"], reading, strict=False).get("item")
    if len(best := [asked] if asked else _cheapest(_costs(sheet, "key", {}, False, known))) != 1:
        raise _doubt(sheet, "item", best)
    return best[0]


def _cheapest(costs: Mapping[_Choice, float]) -> list[_Choice]:
    least = min(costs.values(), default=NEVER)
    return [choice for choice, cost in costs.items() if cost == least]


def _costs(
    sheet: Sheet, role: str, found: Mapping[str, str | None], is_log: bool, known: Ids | None = None
) -> dict[str, float]:
    """Return the cost of each free column that could take a role."""
    taken = {role: name for role, name in found.items() if name is not None}
    ranks = {name: name_rank(name, role) for name in free_columns(sheet, found)}
    rivals = [name for name in ranks if ranks[name] < UNNAMED and name_rank(name, "user") >= HINTED]
    names = rivals if role == "item" else [name for name in ranks if ranks[name] < HINTED]
    if role in IDS and len(names) == 1 and ranks[names[0]] < HINTED:  # its values could change nothing
        return {names[0]: ranks[names[0]]}
    costs: dict[str, float] = {}
    for name in sorted(ranks, key=ranks.__getitem__):
        # Values never lower a cost by much, so columns that no name suggests are read only when needed.
        if ranks[name] >= HINTED and role != "title" and min(costs.values(), default=NEVER) < HINTED:
            break
        costs[name] = COSTS[role](Claim(sheet, name, ranks[name], taken, is_log, known))
    return {name: cost for name, cost in costs.items() if cost < NEVER}


def _doubt(sheet: Sheet, role: str, names: Sequence[str]) -> InputError:
    flag = option(f"{role}_column")
    if not names:
        return sheet.error(f"no {role} column among {listed(sheet.names)}; name it with {flag}")
    remedy = f"choose with {flag}" if hasattr(Reading, f"{role}_column") else "keep one"
    return sheet.error(f"the {role} could be {' or '.join(map(repr, names[:5]))}; {remedy}")


def _ids(sheet: Sheet, roles: list[str], given: Mapping[str, str | None], is_log: bool) -> dict[str, str]:
    """Find the user and the item together, since a column with no telling name could be either."""
    found = {name.lower(): name for name in free_columns(sheet, given)[::-1] if name.lower() in roles}
    known = {role: name for role in IDS if (name := (found | dict(given)).get(role))}
    costs = {role: _costs(sheet, role, {**given, **found}, is_log) for role in roles if role not in found}
    choices = [sorted(own, key=own.__getitem__)[:_MOST_RIVALS] for own in costs.values()]
    pairs = {}
    for names in product(*choices):
        pair = dict(zip(costs, names, strict=True))
        loose = [role for role in pair if name_rank(pair[role], role) >= HINTED]
        if len(set(names)) == len(names) and (not loose or _are_crossed(sheet, known | pair, loose, is_log)):
            total = sum(costs[role][name] for role, name in pair.items())
            pairs[names] = total - 0.25 * (len(loose) == 2 and _is_described(sheet, pair["item"]))
    if not pairs:  # the caller names the role that is missing
        return found | {role: name for role in costs for name in best_matches(list(costs[role]), role)[:1]}
    for role, names in zip(costs, zip(*_cheapest(pairs), strict=True), strict=True):
        rivals = list(dict.fromkeys(names))
        if role == "item" and name_rank(rivals[0], role) >= HINTED:
            rivals = [name for name in rivals if not any(_is_coarser(sheet, name, other) for other in rivals)]
        if len(rivals) > 1:
            raise _doubt(sheet, role, rivals)
        found[role] = rivals[0]
        first = next(iter(best_matches(sheet.names, role)), None)
        if role == "user" and first and first != rivals[0] and sheet.profile(first).completeness < 0.5:
            sheet.warn(f"{first!r} is mostly empty, and is not the user")
    return found


def _are_crossed(sheet: Sheet, pair: Mapping[str, str], loose: list[str], is_log: bool) -> bool:
    """Tell whether users take several items and items have several users, unlike a country or an order."""
    if len(pair) < 2 or not is_log or all(name_rank(pair[role], role) == HINTED for role in loose):
        return True
    users, items = (sheet.profile(pair[role]) for role in IDS)
    is_listing = "user" in loose and Claim(sheet, pair["item"], 0, {}, is_log).never_repeats
    return not (is_listing or users.is_fixed_for(items, LIKELY) or items.is_fixed_for(users, LIKELY))


def _is_described(sheet: Sheet, name: str) -> bool:
    """Tell whether a title, a category or a price is fixed for each of a column's values."""
    facts = [fact for role in FACTS for fact in best_matches(sheet.names, role) if fact != name]
    return any(sheet.profile(fact).is_fixed_for(sheet.profile(name), LIKELY) for fact in facts)


def _is_coarser(sheet: Sheet, name: str, other: str) -> bool:
    """Tell whether one column only describes another's values, as a city or a title does a hotel's id."""
    own, theirs = sheet.profile(name), sheet.profile(other)
    is_less = (len(own.values), not own.is_prose) < (len(theirs.values), not theirs.is_prose)
    return is_less and bool(own.agreements(theirs)[0].all())


def _described(sheet: Sheet, taken: Mapping[str, str]) -> str:
    spell = repr if sheet.has_header else "column {}".format
    return ", ".join(f"{role} = {spell(name)}" for role, name in taken.items())


def report(sheet: Sheet, taken: Mapping[str, str]) -> None:
    """Log the one line that says what was taken for what."""
    unused = free_columns(sheet, taken)
    rest = f"; not used: {listed(unused, 6)}" if unused and "user" in taken else ""
    notes.info("%s: %s%s", sheet.name, _described(sheet, taken), rest)

"""Reads the items that a rule names: the same for everyone, or each user's own."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from broaden.data.fields import CommaList, Heading
from broaden.data.ids import GAPS, Ids
from broaden.data.names import HINTED, UNNAMED, best_matches, listed, name_rank
from broaden.data.user_items import UserItems
from broaden.errors import InputError
from broaden.io.columns import IDS, find_columns
from broaden.io.files import plain_lines
from broaden.io.log import read_pairs
from broaden.io.sheet import Sheet
from broaden.io.tables import open_sheet


def read_ids(source: Any, role: str = "item", by_user: bool = False, is_feed: bool = False) -> list[Any]:
    """Read ids, one a line or in a table's column.

    With `by_user`, users and items give one `UserItems`. In a feed, so does a table from `similar`.
    """
    if isinstance(source, os.PathLike) and (lines := plain_lines(Path(source).expanduser())) is not None:
        if lines and min(name_rank(lines[0], role), name_rank(lines[0], "id")) <= HINTED:
            lines[0] = Heading(lines[0])
        return [line for line in lines if line not in GAPS]
    sheet = open_sheet(source, f"{role}s", may_be_empty=True)
    if sheet.size == 1 and not sheet.has_header:
        return [cell for name in sheet.names for cell in sheet.column(name).to_pylist() if cell]
    is_similar = is_feed and list(sheet.names[:2]) == ["like", "item"]
    if by_user and len(sheet.names) > 1 and (is_similar or _has_users(sheet)):
        taken = find_columns(sheet, IDS, {"user": "like"} if is_similar else {}, IDS)
        if not _is_visitors(sheet, taken["user"]):
            return [replace(_of_table(sheet, taken), are_items=is_similar)]
    if len(sheet.names) > 1 and not sheet.has_header:
        raise sheet.error(
            f"the {role} could be any of the columns {listed(sheet.names)}; name just one {role!r}"
        )
    bare = [] if best_matches(sheet.names, role) else best_matches(sheet.names, "id")
    plain = sheet.names if len(sheet.names) == 1 else bare
    name = find_columns(sheet, [role], {role: plain[0]} if plain else {}, [role])[role]
    return sheet.ids(name)[0].values.to_pylist()


def _is_visitors(sheet: Sheet, column: str) -> bool:
    """Tell whether no row has a user. The first row mostly settles it."""
    return sheet.size > 0 and all(part.ids(column)[1].max() < 0 for part in (sheet.take(np.arange(1)), sheet))


def _of_table(sheet: Sheet, taken: dict[str, str]) -> UserItems:
    """Return each user's items, by their rank if they have one."""
    pairs = read_pairs(sheet, taken, may_be_empty=True)
    order = np.arange(len(pairs.user_codes))
    if "rank" in sheet.names:
        order = pairs.sheet.numbers("rank", "rank", gaps=True).argsort(kind="stable")
    return UserItems.of_pairs(pairs.users, pairs.user_codes[order], pairs.items, pairs.item_codes[order])


def _has_users(sheet: Sheet) -> bool:
    """Tell whether a table has users, and not just items. A mere id must stand before the item."""
    if not sheet.has_header:
        return len(sheet.names) == 2
    first, *rest = sheet.names
    leads = (
        name_rank(first, "user") < UNNAMED
        and name_rank(first, "item") > HINTED
        and not best_matches([first], "id")
    )
    return any(name_rank(name, "user") <= HINTED for name in sheet.names) or (
        leads and bool(best_matches(rest, "item"))
    )


def is_table(given: Any) -> bool:
    return hasattr(given, "columns") or isinstance(given, os.PathLike)


def id_list(ids: Any, role: str = "item", known: Ids | None = None) -> list[Any]:
    """Return a list of ids from one id, any collection of them, or a table or file that holds them.

    `known` settles what each `Heading` and `CommaList` stands for. Without it, they stay as they are.
    """
    if is_table(ids):
        ids = read_ids(ids, role)
    if isinstance(ids, str | bytes) or not isinstance(ids, Iterable):
        return [ids]
    found = ids.to_pylist() if hasattr(ids, "to_pylist") else list(ids)
    if found and isinstance(found[0], bool | np.bool_):
        raise InputError(f"expected {role} ids, not true and false; pass the ids that the mask selects")
    if found and isinstance(found[0], list | tuple | Mapping):
        raise InputError(f"expected {role} ids, not a {type(found[0]).__name__} in place of each")
    if known is None or {Heading, CommaList}.isdisjoint(map(type, found)):
        return found
    return [meant for each in found for meant in _meant(each, known)]


def _meant(given: Any, known: Ids) -> list[Any]:
    """Return the ids that one entry of a list stands for."""
    if not isinstance(given, Heading | CommaList):
        return [given]
    if known.positions([given])[0] < 0:
        if isinstance(given, Heading):
            return []
        if (known.positions(parts := given.split(",")) >= 0).any():
            return [part.strip() for part in parts if part.strip()]
    return [str(given)]


def read_rule(given: Any, rule: str, known: Ids | None = None) -> list[Any]:
    """Return a rule's item ids, or a list of one `UserItems`. What has been read already stays as it is.

    A mapping's keys are users, unless they are exactly "user" and "item".
    """
    given = read_ids(given, by_user=True, is_feed=rule == "after") if is_table(given) else _unpacked(given)
    first = given[0] if isinstance(given, list | tuple) and given else None
    if isinstance(first, list | tuple):
        if any(not isinstance(pair, list | tuple) or len(pair) != 2 for pair in given):
            raise InputError(f"{rule} takes item ids, or pairs of a user and an item")
        given = dict(zip(IDS, zip(*given, strict=True), strict=True))
    if isinstance(given, Mapping) and given.keys() != set(IDS):
        return [_of_mapping(given, rule)]
    if isinstance(given, Mapping) or isinstance(first, Mapping):
        return read_ids(given, by_user=True)
    return id_list(given, known=known)


def _unpacked(given: Any) -> Any:
    """Return a set or array of pairs as a list, and a pandas Series of each user's items as a mapping."""
    if isinstance(given, set | frozenset):
        return list(given)
    if isinstance(given, np.ndarray) and given.ndim == 2:
        return given.ravel() if given.shape[1] == 1 else given.tolist()
    is_series = hasattr(given, "iloc") and given.ndim == 1 and len(given)
    return given.to_dict() if is_series and isinstance(given.iloc[0], list | set | np.ndarray) else given


def _of_mapping(given: Mapping[Any, Any], rule: str) -> UserItems:
    each = [[] if own is None else id_list(own) for own in given.values()]
    (users, owners), (items, codes) = Ids.of(list(given)), Ids.of([item for own in each for item in own])
    if (owners < 0).any():
        raise InputError(f"{rule} has items for a user with no id")
    owners = np.repeat(owners, [len(own) for own in each])
    return UserItems.of_pairs(users, owners[codes >= 0], items, codes[codes >= 0])


def with_rules_read(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options with the rules for each user read, for a caller that will plan many times."""
    read = {
        rule: read_rule(options[rule], rule)
        for rule in ("allow", "exclude", "after")
        if options.get(rule) is not None
    }
    return {**options, **read}

"""Reads the items that a rule names: the same for everyone, or each user's own."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from broaden.data.ids import Ids
from broaden.data.names import best_matches
from broaden.data.reading import DEFAULTS
from broaden.data.user_items import UserItems
from broaden.errors import InputError
from broaden.io.columns import find_columns
from broaden.io.files import plain_lines
from broaden.io.log import read_pairs
from broaden.io.tables import read_ids, whole_sheet

_ROLES = "user", "item"


def id_list(ids: Any, role: str = "item") -> list[Any]:
    """Return a list of ids from one id, any collection of them, or a table or file that holds them."""
    if hasattr(ids, "columns") or isinstance(ids, os.PathLike):
        return read_ids(ids, role)
    if isinstance(ids, str | bytes) or not isinstance(ids, Iterable):
        return [ids]
    found = ids.to_pylist() if hasattr(ids, "to_pylist") else list(ids)
    if found and isinstance(found[0], bool | np.bool_):
        raise InputError(f"expected {role} ids, not true and false; pass the ids that the mask selects")
    if found and isinstance(found[0], list | tuple | Mapping):
        raise InputError(f"expected {role} ids, not a {type(found[0]).__name__} in place of each")
    return found


def read_rule(given: Any, rule: str) -> list[Any]:
    """Return a rule's item ids, or a list of one `UserItems`. What has been read already stays as it is."""
    given = _unpacked(given)
    if isinstance(given, list | tuple) and given and isinstance(given[0], list | tuple):
        if any(not isinstance(pair, list | tuple) or len(pair) != 2 for pair in given):
            raise InputError(f"{rule} takes item ids, or pairs of a user and an item")
        given = dict(zip(_ROLES, zip(*given, strict=True), strict=True))
    if isinstance(given, Mapping) and (len(given) != 2 or set(given) != set(_ROLES)):
        return [_of_mapping(given, rule)]
    is_records = isinstance(given, list | tuple) and given and isinstance(given[0], Mapping)
    if isinstance(given, os.PathLike) and plain_lines(Path(given).expanduser()) is not None:
        return id_list(given)
    if not (is_records or hasattr(given, "columns") or isinstance(given, os.PathLike | Mapping)):
        return id_list(given)
    sheet = whole_sheet(given, rule, DEFAULTS)
    has_users = (
        best_matches(sheet.names, "user") if sheet.has_header else len(sheet.names) == 2 and sheet.size > 1
    )
    if not has_users or len(sheet.names) < 2:
        return read_ids(given, "item")
    if not sheet.size:
        return [_of_mapping({}, rule)]
    pairs = read_pairs(sheet, find_columns(sheet, _ROLES, {}, _ROLES), may_be_empty=True)
    return [UserItems.of_pairs(pairs.users, pairs.user_codes, pairs.items, pairs.item_codes)]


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
    """Return the options with `allow` and `exclude` read, for a caller that will plan many times."""
    read = {
        rule: read_rule(options[rule], rule) for rule in ("allow", "exclude") if options.get(rule) is not None
    }
    return {**options, **read}

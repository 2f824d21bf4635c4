"""Finds the id, the title and the categories in a table about items."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from broaden.data.ids import Ids
from broaden.data.names import best_matches, hinted, is_column_name, listed
from broaden.data.reading import Reading, option
from broaden.io.columns import asked_columns, free_columns, proposed
from broaden.io.profile import Profile
from broaden.io.sheet import Sheet

_IN_LOGS = ("title", "description", "category", "brand", "price")


def id_column(sheet: Sheet, known: Ids, reading: Reading) -> str:
    """Find the column of ids: by its name, and of several the one that holds most of the known items."""
    if asked := asked_columns(sheet, ["item"], reading, strict=False).get("item"):
        return asked

    def shared(name: str) -> int:
        return len(np.unique(np.append(known.encode(sheet.column(name)), -1))) - 1

    fits = [name for name in sheet.names if best_matches([name], "item") or best_matches([name], "id")]
    if not fits or (
        not is_column_name(sheet.names[0]) and all(best_matches([name], "title") for name in fits)
    ):
        is_index = fits and sheet.profile(sheet.names[0]).is_row_number
        fits = fits if is_index else [sheet.names[0], *fits]
    fits = [name for name in fits if not pa.types.is_nested(sheet.column(name).type)]
    if len(known) and fits:
        counts = {name: shared(name) for name in fits}
        best = max(fits, key=counts.__getitem__)
        # A column of any name may stand in for one that matches nothing, or that only numbers the rows.
        is_weak = not best_matches([best], "item") and sheet.profile(best).is_row_number
        if not counts[best] or (is_weak and sheet.has_header and counts[best] < min(len(known), sheet.size)):
            others = [name for name in sheet.names if name not in fits and _could_be_ids(sheet.profile(name))]
            counts |= {name: count for name in others if (count := shared(name)) > counts[best]}
        fits = [name for name in counts if counts[name] == max(counts.values())]
    untitled = [name for name in fits if not best_matches([name], "title")]
    fits = best_matches(untitled, "item") or best_matches(fits, "id") or untitled or fits
    if len(fits) != 1:
        cause = (
            f"the item could be any of {listed(fits)}"
            if fits
            else f"no item column among {listed(sheet.names)}"
        )
        raise sheet.error(f"{cause}; name it with {option('item_column')}")
    return fits[0]


def _could_be_ids(values: Profile) -> bool:
    is_kind = values.is_text or (values.is_whole and not pa.types.is_floating(values.values.type))
    return is_kind and values.uniqueness > 0.9 and not values.is_row_number


def described_by(sheet: Sheet, names: list[str], reading: Reading) -> dict[str, str]:
    """Find the title and the category among the columns `names`."""
    found = asked_columns(sheet, ("title", "category"), reading, strict=False)
    free = [name for name in free_columns(sheet, found) if name in names]
    if sheet.has_header:
        titles = proposed(sheet, free, "title")
        # Beside `book`, a bare `name` may be the writer's.
        if not titles or titles[0].lower() == "name":
            least = sheet.profile(titles[0]).uniqueness if titles else 0.5
            works = [name for name in free if hinted(name, "work") and sheet.profile(name).is_prose]
            titles = [name for name in works if sheet.profile(name).uniqueness >= least] or titles
        found.setdefault("title", next(iter(titles), None))
        categories = proposed(sheet, [name for name in free if name != found["title"]], "category")
        found.setdefault("category", next(iter(categories), None))
    else:  # the title and then the categories, which repeat more; a wider table has a layout of its own
        if len(free) == len(names) == 2 and (last := sheet.profile(free[1])).is_text:
            has_bars = any("|" in text for text in last.texts)
            if sheet.profile(free[0]).uniqueness < 0.75 * last.uniqueness and not has_bars:
                free.reverse()
        for role in ("title", "category")[: 2 if len(names) <= 2 else 1]:
            if role not in found and free:
                found[role] = free.pop(0)
    if (title := found.get("title")) and pa.types.is_nested(sheet.column(title).type):
        raise sheet.error(f"column {title!r} holds no titles; choose with {option('title_column')}")
    return {role: name for role, name in found.items() if name is not None}


def item_columns_in_log(
    sheet: Sheet, used: dict[str, str], reading: Reading, roles: Sequence[str] = _IN_LOGS
) -> dict[str, str]:
    """Find the columns of a log that describe its items, as a shop's export does on each row."""
    found = asked_columns(sheet, ("title", "category"), reading, strict=True)
    for role in roles:
        free = [
            name
            for name in free_columns(sheet, used | found)
            if _is_about_items(sheet, name, role, used["item"])
        ]
        free = free or ([used["item"]] if role == "title" else [])
        found.setdefault(role, next(iter(proposed(sheet, free, role)), None))
    return {role: name for role, name in found.items() if name is not None}


def _is_about_items(sheet: Sheet, name: str, role: str, key: str) -> bool:
    """Tell whether a log's column describes the item. A `name` may be a user's, a `title` a review's."""
    if not best_matches([name], role):
        return False
    is_vague = name.lower() in ("name", "tag", "summary")
    if not is_vague and role not in ("title", "description"):
        return True
    if (
        role == "title"
        and not len(sheet.profile(name).values)
        and pa.types.is_nested(sheet.column(name).type)
    ):
        return False
    agreement, repeats = sheet.profile(name).agreement(sheet.profile(key))
    if is_vague:
        return agreement > 0.9 and repeats >= 3 and len(sheet.profile(name).values) > 1
    return agreement > 0.25 or repeats < 20

"""Says how a log's columns are read: their roles, and the flags and statuses that change a row's worth."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from broaden.data.feedback import EVENT_WEIGHTS, usual_event
from broaden.data.names import (
    HINTED,
    UNNAMED,
    best_matches,
    hinted,
    name_rank,
    normalised,
    without_time_words,
)
from broaden.data.reading import Reading, option
from broaden.io.columns import FACTS, IDS, asked_columns, find_columns, free_columns
from broaden.io.roles import CERTAIN, COSTS, NEVER, Claim, has_rating_events, is_event_value
from broaden.io.sheet import Sheet

ROLES = (*IDS, "rating", "time", "event", "quantity")
_NO_ACTIONS = ("sale", "open", "detail", "subscribe")  # as flags, these describe the item or the user
_LOANS = 0.7  # no shop has this share of its rows returned
_RETURNED = "return(ed)?|retour(n[eé]e?)?|devuelto|devolvido|zurückgegeben"
_is_undone = re.compile(
    rf"(order|wc|payment|fully)?({_RETURNED}|failed|declined|chargeback|отмен\w+|возврат|已?取消|キャンセル|"
    r"(cancel|refund|void|storn|(ge)?ann?ul|rembours|reembols|rimbors|erstatt)(?!able|ation.)\w{0,4}(by\w+)?)"
).fullmatch


@dataclass(frozen=True)
class LogColumns:
    taken: dict[str, str]  # each role's column
    guessed: tuple[str, ...]  # the roles that neither an option nor a name gave
    flags: dict[str, str]  # yes/no columns by the event that each marks, with the one that prevails last
    statuses: dict[str, list[str]]  # the values that undo a row, by column; with none listed, any value does
    by_event: bool  # whether the rating column holds a rating only on rating events

    @property
    def unflagged(self) -> str | None:
        """The event of a row whose flags all say no. Not to save or return an item is still a click."""
        is_action = any(EVENT_WEIGHTS[event] in (1, 4) or event.startswith("like") for event in self.flags)
        return "impression" if is_action else None

    @property
    def used(self) -> dict[str, str]:
        """Every column that is read, by its role or the event that it marks."""
        statuses = {f"status {n}" if n > 1 else "status": name for n, name in enumerate(self.statuses, 1)}
        return self.taken | self.flags | statuses


def log_columns(
    sheet: Sheet,
    reading: Reading,
    one_person: bool = False,
    rated: bool = False,
    like: Mapping[str, str] | None = None,
) -> LogColumns:
    """Find a log's columns.

    `rated` says that a fitted log had ratings, so this one's are no counts. `like` holds that log's columns,
    which keep their roles if this one has them all, however few rows it has to show it.
    """
    needed = ["item"] if one_person and not best_matches(sheet.names, "user") else list(IDS)
    roles = ROLES[ROLES.index(needed[0]) :]
    asked = asked_columns(sheet, roles, reading, strict=True)
    like = {role: name for role, name in (like or {}).items() if role in roles and role not in asked}
    if not sheet.has_header or not set(like.values()) <= set(free_columns(sheet, asked)):
        like = {}
    for role, is_vouched in (("event", reading.event_weights), ("rating", reading.like_from is not None)):
        names = best_matches(free_columns(sheet, {**like, **asked}), role)
        if is_vouched and len(names) == 1 and not is_event_value(names[0]):  # by an option for its values
            like.setdefault(role, names[0])
    given = {**like, **asked} if sheet.has_header else _by_position(sheet, asked, needed)
    taken = find_columns(sheet, roles, given, needed, is_log=True)
    _check_amounts(sheet, taken, {**like, **asked}, could_count=not rated and reading.like_from is None)
    is_loose = [role for role in taken if sheet.has_header and name_rank(taken[role], role) >= HINTED]
    if "time" in taken and (clock := _clock(sheet, taken)):
        taken["clock"] = clock
    flags = _flags(sheet, taken, asked) if sheet.has_header else {}
    taken = {role: name for role, name in taken.items() if name not in flags.values()}
    statuses = _statuses(sheet, taken) if asked.get("event", "") is not None else {}
    by_event = (
        "rating" not in asked and is_event_value(taken.get("rating", "")) and has_rating_events(sheet, taken)
    )
    return LogColumns(taken, tuple(role for role in is_loose if role not in asked), flags, statuses, by_event)


def facts_in_log(
    sheet: Sheet, used: Mapping[str, str], reading: Reading, roles: Sequence[str] = FACTS
) -> dict[str, str]:
    """Find the columns of a log that describe its items, as a shop's export does on each row."""
    asked = asked_columns(sheet, ("title", "category"), reading, strict=True)
    found = find_columns(sheet, roles, {**used, **asked}, is_log=True)
    if "title" in roles and "title" not in found | asked and best_matches([used["item"]], "title"):
        found["title"] = used["item"]
    return {role: name for role, name in found.items() if role not in used}


def _check_amounts(
    sheet: Sheet, taken: dict[str, str], given: Mapping[str, object], could_count: bool
) -> None:
    """Say where the rating or the quantity is not what its name or place suggests, and mend `taken`."""
    for role in (role for role in ("rating", "quantity") if role not in given):
        remedy = f"if it is the {role}, say so with {option(f'{role}_column')}"
        passed = best_matches(free_columns(sheet, taken), role) if role not in taken else []
        if not sheet.has_header and role in taken:
            is_ruled_out = COSTS[role](Claim(sheet, taken[role], 1, taken, True)) == NEVER
            passed = [taken.pop(role)] if is_ruled_out else []
        for name in (name for name in passed[:1] if not ("event" in taken and is_event_value(name))):
            cause = "looks like money" if sheet.profile(name).is_money else "describes the item or the user"
            sheet.warn(f"column {name!r} {cause}, and is not used; {remedy}")
    if "rating" in given or "rating" not in taken:
        return
    name = taken["rating"]
    values, rank = sheet.profile(name), name_rank(name, "rating") if sheet.has_header else 1
    if "event" in taken and is_event_value(name):
        rank = 0 if has_rating_events(sheet, taken) else UNNAMED
    if 0 < rank < HINTED and could_count and values.is_small_counts:
        sheet.warn(f"column {name!r} looks like counts, and is read as quantities")
        taken.setdefault("quantity", taken.pop("rating"))
    elif rank == UNNAMED and not hinted(name, "verdict"):
        if np.nanmean(values.rows) < 0.65 * values.numbers.max():  # people mostly rate what they like
            remedy = f"name it with {option('rating_column')}, or set that to none"
            raise sheet.error(f"column {name!r} could hold ratings, some of them dislikes; {remedy}")
        sheet.warn(f"column {name!r} is read as ratings; if it is not, set --rating-column none")


def _clock(sheet: Sheet, taken: dict[str, str]) -> str | None:
    """Find the times of day that go with a column of days, as `Order Time` does with `Order Date`."""
    day, free = taken["time"], free_columns(sheet, taken)
    if sheet.has_header:
        free = [
            name for of in (without_time_words(day), "") for name in free if without_time_words(name) == of
        ]
    return next((name for name in free if sheet.profile(name).is_clocks), None)


def _flags(sheet: Sheet, taken: dict[str, str], asked: dict[str, str | None]) -> dict[str, str]:
    """Find the yes/no columns that are named for an action, where nothing else says what a row is worth."""
    flags: dict[str, str] = {}
    ids = {role: taken.get(role) for role in IDS}
    for name in free_columns(sheet, ids | {"rating": asked.get("rating")}):
        event = usual_event(re.sub(r"^(is|was|has|did)|(flag|float)$", "", normalised(name)))
        if event and EVENT_WEIGHTS[event] and event not in _NO_ACTIONS and sheet.profile(name).is_flag:
            is_loans = event.startswith("return") and np.nanmean(sheet.profile(name).rows) > _LOANS
            flags |= {} if is_loans and name != asked.get("event") else {event: name}
    worths = taken.keys() & {"rating", "event", "quantity"}
    others = {role for role in worths if taken[role] not in flags.values() or len(flags) == 1}
    if "event" in asked:
        flags = {event: name for event, name in flags.items() if name == asked["event"]}
    elif others:  # a quantity cannot say that it was returned
        undone = EVENT_WEIGHTS["return"] if others == {"quantity"} else None
        flags = {event: name for event, name in flags.items() if EVENT_WEIGHTS[event] == undone}
    weakest_first = sorted(flags, key=lambda event: (EVENT_WEIGHTS[event] < 0, abs(EVENT_WEIGHTS[event])))
    return {event: flags[event] for event in weakest_first}


def _statuses(sheet: Sheet, taken: dict[str, str]) -> dict[str, list[str]]:
    """Find the columns that say of some rows that they were cancelled, refunded or the like."""
    statuses: dict[str, list[str]] = {}
    is_shop = any(hinted(name, "order") or name.lower().startswith("order") for name in sheet.names)
    for name in (name for name in free_columns(sheet, taken) if not hinted(name, "account")):
        values = sheet.profile(name)
        if (
            is_shop
            and re.fullmatch("(cancell?ed|refunded|voided)(at|on)", normalised(name))
            and values.is_dates
        ):
            statuses[name] = []
        is_status = hinted(name, "status") and (values.labels or not values.completeness)
        if not is_status and not any(map(_is_undone, map(normalised, values.labels))):
            continue
        if len(values.values) > 2 and Claim(sheet, name, 0, taken, True).describes("item", CERTAIN):
            continue  # a series may be cancelled too
        values = sheet.census(name)
        labels = values.texts if len(values.values) < 1000 and values.is_text else []
        returns = [n for n, label in enumerate(labels) if re.fullmatch(_RETURNED, normalised(label))]
        loans = returns if 2 * values.counts[returns].sum() > sheet.size else []
        if undone := [
            label for n, label in enumerate(labels) if _is_undone(normalised(label)) and n not in loans
        ]:
            statuses[name] = undone
    return statuses


def _by_position(sheet: Sheet, asked: dict[str, str | None], needed: list[str]) -> dict[str, str | None]:
    """Without a header, propose user, item, rating and time. Plain times and events may be anywhere."""
    found, width = dict(asked), len(sheet.names)
    if width > 4 and "user" not in asked:
        lists = [name for name in sheet.names if sheet.profile(name).list_separator(is_plural=True)]
        cause = f"{width} columns and no header" + (
            f", and the cells of column {lists[0]} hold lists" if lists else ""
        )
        raise sheet.error(
            f"{cause}; add one, or give their numbers with {option('user_column')} and the like"
        )
    ids = free_columns(sheet, found)[: sum(role not in found for role in needed)]
    later = [name for name in free_columns(sheet, found) if name not in ids]
    if "event" not in found and (events := [name for name in later if sheet.profile(name).is_events]):
        found["event"] = events[0]
    if "time" not in found:
        times = [name for name in later[::-1] if sheet.profile(name).is_times]
        times = sorted(times, key=lambda name: name != "4") or [
            name for name in ids[: 2 * bool(later)] if _is_early_time(sheet, name, later[0])
        ]
        found["time"] = next(iter(times), "4" if "4" in later and "4" not in found.values() else None)
    found |= zip((role for role in needed if role not in found), free_columns(sheet, found), strict=False)
    rest, place = free_columns(sheet, found), str(len(needed) + 1)
    if "rating" not in found and rest:
        values = sheet.profile(rest[0])
        if rest[0] == place and (values.is_scale or "event" not in found):
            found["rating"] = place
        elif values.is_scale and len(values.numbers) > 1 and width <= 4:
            remedy = (
                f"give its number with {option('rating_column')} or --event-column, or set the first to none"
            )
            raise sheet.error(f"column {rest[0]} could hold ratings or codes; {remedy}")
    return found


def _is_early_time(sheet: Sheet, name: str, third: str) -> bool:
    """Tell whether a column in the place of an id holds times. Long ids can look like them, but repeat."""
    values, after = sheet.profile(name), sheet.profile(third)
    if values.is_dates or not values.is_times:
        return values.is_dates
    could_follow = after.is_scale or after.is_events or (len(after.numbers) > 0 and not after.is_whole)
    if could_follow or (values.uniqueness < 0.5 and not after.is_text):
        return False
    if after.is_text or len(sheet.names) > 3:
        return True
    remedy = f"give the columns' numbers with {option('item_column')} and --time-column"
    raise sheet.error(f"column {name} could hold times or ids; {remedy}")

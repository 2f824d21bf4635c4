"""Finds the columns of a table of interactions."""

import re
from dataclasses import dataclass

import numpy as np

from broaden._numeric.progress import notes
from broaden.data.feedback import EVENT_WEIGHTS, usual_event
from broaden.data.names import best_matches, hinted, is_vague, listed, normalised, without_time_words
from broaden.data.reading import Reading, option
from broaden.io.columns import asked_columns, assign, free_columns
from broaden.io.sheet import Sheet

ROLES = ("user", "item", "rating", "time", "event", "quantity")
RATING_EVENT = "(?i)rat(e|ing)|review"
_is_rated = re.compile(r"-?(100|\d\d?)([.,]\d+)?($| ?(/|out|star))|★").match
_NO_ACTIONS = ("sale", "open", "detail", "subscribe")  # as flags, these describe the item or the user
_MASS = re.compile(r"(?i)weight.*\W(k?g|grams?|kilos?|lbs?|oz)\b")


@dataclass(frozen=True)
class LogColumns:
    taken: dict[str, str]  # each role's column
    guessed: tuple[str, ...]  # the roles that no option and no sure name gave
    flags: dict[str, str]  # yes/no columns by the event that each marks, with the one that prevails last
    by_event: bool  # whether the rating column holds a rating only on rating events

    @property
    def unflagged(self) -> str | None:
        """The event of a row whose flags all say no. Not to save or return an item is still a click."""
        is_action = any(EVENT_WEIGHTS[event] in (1, 4) or event.startswith("like") for event in self.flags)
        return "impression" if is_action else None


def log_columns(sheet: Sheet, reading: Reading, one_person: bool = False, rated: bool = False) -> LogColumns:
    """Give each role its column. `rated` says that a fitted log had ratings, so this one's are no counts."""
    needed = ["item"] if one_person and not best_matches(sheet.names, "user") else ["user", "item"]
    roles = ROLES[ROLES.index(needed[0]) :]
    asked = asked_columns(sheet, roles, reading, strict=True)
    taken = assign(sheet, roles, asked if sheet.has_header else _by_position(sheet, asked, needed), needed)
    for role in ("rating", "quantity"):
        name = taken.get(role)
        if name is None or role in asked or (sheet.has_header and not is_vague(name, role)):
            continue
        if cause := _objection(sheet, taken, role):
            remedy = f"if it is the {role}, say so with {option(f'{role}_column')}"
            notes.warning("%s: column %r %s, and is not used; %s", sheet.name, taken.pop(role), cause, remedy)
        elif (
            role == "rating"
            and not rated
            and reading.like_from is None
            and sheet.profile(name).is_small_counts
        ):
            notes.warning("%s: column %r looks like counts, and is read as quantities", sheet.name, name)
            taken.setdefault("quantity", taken.pop(role))
    guessed = []
    for role in ("event", "rating", "time") if sheet.has_header else ():
        if role not in taken and role not in asked and (name := _by_values(sheet, taken, role)):
            taken[role] = name
            guessed.append(role)
    if "time" in taken and (clock := _clock(sheet, taken)):
        taken["clock"] = clock
    flags = _flags(sheet, taken, asked) if sheet.has_header else {}
    taken = {role: name for role, name in taken.items() if name not in flags.values()}
    by_event = "event" in taken and "rating" not in asked and _is_event_value(taken.get("rating", ""))
    return LogColumns(taken, tuple(guessed), flags, by_event)


def _clock(sheet: Sheet, taken: dict[str, str]) -> str | None:
    """Find the times of day that go with a column of days, as `Order Time` does with `Order Date`."""
    day, free = taken["time"], free_columns(sheet, taken)
    if sheet.has_header:
        free = [
            name for of in (without_time_words(day), "") for name in free if without_time_words(name) == of
        ]
    return next((name for name in free if sheet.profile(name).is_clocks), None)


def _is_event_value(name: str) -> bool:
    """Tell whether a column beside the events can hold a rating only on rating events."""
    return name.startswith("properties.") or (
        normalised(name).endswith("value") and "rating" not in name.lower()
    )


def _objection(sheet: Sheet, taken: dict[str, str], role: str) -> str | None:
    """Say why a column with a vague name, or with none, cannot be the rating or the quantity."""
    name = taken[role]
    values = sheet.profile(name)
    if not len(values.numbers) or ("event" in taken and _is_event_value(name)):
        return None
    # Without a name, amounts with a long tail are read as quantities, since they may be hours played.
    is_even = name.isdecimal() and values.is_money and 5 * np.nanmedian(values.rows) > values.numbers.max()
    if is_even or (_is_event_value(name) and values.is_money):
        return "looks like money"
    item = sheet.profile(taken["item"]) if not values.is_scale or role == "quantity" else None
    is_weight = normalised(name).startswith("weight") and not values.is_whole
    if _MASS.match(name) or (item and (values.depends_on(item, 2) if is_weight else values.depends_on(item))):
        return "describes the item"
    return None


def _fits(sheet: Sheet, taken: dict[str, str], name: str, role: str) -> bool:
    """Tell whether a column's values plainly fit a role. Only dates need no hint in the name."""
    is_hinted = hinted(name, role)
    if (not is_hinted and role != "time") or hinted(name, "attribute") or best_matches([name], "category"):
        return False
    values = sheet.profile(name)
    if role == "event":
        return values.is_events
    if role == "time":
        is_time = values.is_times or values.is_serial_days if is_hinted else values.is_dates
        return is_time and not values.depends_on(sheet.profile(taken["item"]))
    if _is_event_value(name) and "event" in taken:
        events = sheet.profile(taken["event"]).texts
        return len(values.numbers) > 0 and any(re.search(RATING_EVENT, event) for event in events)
    # What is called a rating and starts like one is read, or else refused.
    is_called = (
        re.search("rating|stars", normalised(name)) and values.texts and all(map(_is_rated, values.texts))
    )
    is_fit = is_called or (values.is_scale and not values.is_flag)
    owners = (sheet.profile(taken[owner]) for owner in ("user", "item") if owner in taken)
    return bool(is_fit) and not any(map(values.depends_on, owners))


def _by_values(sheet: Sheet, taken: dict[str, str], role: str) -> str | None:
    """Find the one column whose values plainly fit a role that no sure name has."""
    found = [name for name in free_columns(sheet, taken) if _fits(sheet, taken, name, role)]
    found = [name for name in found if hinted(name, role)] or found
    if len(found) > 1:
        doubt = f"the {role} could be any of {listed(found)}; choose with {option(f'{role}_column')}"
        if role != "time":
            raise sheet.error(f"{doubt}, or set it to none")
        notes.warning("%s: no time is read, as %s", sheet.name, doubt)
    return found[0] if len(found) == 1 else None


def _flags(sheet: Sheet, taken: dict[str, str], asked: dict[str, str | None]) -> dict[str, str]:
    """Find the yes/no columns that are named for an action, where nothing else says what a row is worth."""
    flags = {}
    for name in sheet.names:
        event = usual_event(re.sub(r"^(is|was|has|did)|(flag|float)$", "", normalised(name)))
        if event is None or not EVENT_WEIGHTS[event] or event in _NO_ACTIONS:
            continue
        is_free = name not in (taken.get("user"), taken["item"], asked.get("rating"))
        if is_free and sheet.profile(name).is_flag:
            flags[event] = name
    others = {role for role in ("rating", "event", "quantity") if role in taken}
    others = {role for role in others if taken[role] not in flags.values() or len(flags) == 1}
    if "event" in asked:
        flags = {event: name for event, name in flags.items() if name == asked["event"]}
    elif others == {"quantity"}:  # which cannot say that it was returned
        return {event: flags[event] for event in flags if EVENT_WEIGHTS[event] == EVENT_WEIGHTS["return"]}
    elif others:
        return {}
    weakest_first = sorted(flags, key=lambda event: (EVENT_WEIGHTS[event] < 0, abs(EVENT_WEIGHTS[event])))
    return {event: flags[event] for event in weakest_first}


def _by_position(sheet: Sheet, asked: dict[str, str | None], needed: list[str]) -> dict[str, str | None]:
    """Without a header, propose user, item, rating and time. Plain times and events may be anywhere."""
    found, width = dict(asked), len(sheet.names)
    if width > 4 and "user" not in asked:
        if lists := [name for name in sheet.names if sheet.profile(name).is_lists]:
            raise sheet.error(
                f"the cells of column {lists[0]} hold lists; give one row for each user and item"
            )
        cause = f"{width} columns and no header; add one, or give their numbers"
        raise sheet.error(f"{cause} with {option('user_column')} and the like")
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

"""Reads a table of interactions into a Dataset, and other tables in a Dataset's terms."""

from dataclasses import replace
from typing import Any

import numpy as np

from broaden._numeric.progress import notes
from broaden.data.catalogue import Catalogue
from broaden.data.changes import with_puts
from broaden.data.clock import report_set_aside
from broaden.data.dataset import Dataset
from broaden.data.events import Events, folded, merged
from broaden.data.feedback import Feedback
from broaden.data.histories import Histories
from broaden.data.ids import Ids
from broaden.data.names import named
from broaden.data.overlap import held_already
from broaden.data.quantities import UsualQuantities
from broaden.data.reading import DEFAULTS, OF_INTERACTIONS, Reading, option
from broaden.data.variants import with_variants_merged
from broaden.errors import InputError
from broaden.io.columns import report
from broaden.io.items import catalogue_in_log, read_catalogue, with_words_from
from broaden.io.log import Log, read_log
from broaden.io.log_columns import ROLES, facts_in_log
from broaden.io.named import named_source
from broaden.io.tables import open_sheet
from broaden.store import is_store
from broaden.store.export import stored_fields, stored_interactions

_OF_ROWS = ("date_format", *(f"{role}_column" for role in ROLES[2:]))


def read_dataset(source: Any, items: Any = None, vectors: Any = None, reading: Reading = DEFAULTS) -> Dataset:
    """Read a table, a public data set by name, an event store or a Dataset; or, given None, items alone."""
    log = None
    if source is None:
        reading.refuse_unread("none were given", _OF_ROWS)
        data = Dataset(Ids.empty(), Ids.empty(), Histories.empty(0, 0), Catalogue.empty(0), Feedback())
    elif isinstance(source, Dataset):
        data = _as_asked(source, reading)
    elif is_store(source):
        table, absorbed = stored_interactions(source)
        if reading.unrated is None:  # the service takes each rating as it is
            reading = replace(reading, unrated="none")
        like = {role: role for role in ROLES if role in table.column_names}
        data = _dataset(
            read_log(open_sheet(table, "interactions"), reading, like=like), reading, describe=False
        )
        # A store keeps ids as text, and gives back as integers those that print as such.
        users, listed = (replace(ids, mixed=not ids.are_integers) for ids in (data.users, data.items))
        data = replace(data, users=users, items=listed, absorbed=absorbed)
    else:
        source, own_items = named_source(source)
        items = own_items if items is None else items
        log = read_log(open_sheet(source, "interactions", reading), reading)
        data = _dataset(log, reading, describe=items is None)
    if asked := reading.stored():  # a Dataset that is not replaced keeps what it has computed
        data = replace(data, reading=data.reading | asked)
    if reading.events is not None:
        data = _with_events(data, reading.events)
    if items is not None or vectors is not None:
        ids, catalogue = read_catalogue(data.items, items, vectors, reading, data.catalogue)
        if log is not None and items is not None:
            catalogue = with_words_from(log, catalogue)
        own = {"title": catalogue.title_column, "category": catalogue.category_column}
        columns = data.columns | {role: name for role, name in own.items() if name}
        histories = replace(data.histories, n_items=len(ids))
        data = replace(data, items=ids, histories=histories, catalogue=catalogue, columns=columns)
    for store in (source if is_store(source) else None, reading.events):
        data = data if store is None else _with_stored_items(data, store)
    if reading.variants is not None and data.items.aliases is None:
        data = with_variants_merged(data, reading.variants)
    if not isinstance(source, Dataset) and (times := (data.log or data.histories).times) is not None:
        report_set_aside(data.trend.clock if data.trend else None, times)
    return data


def _as_asked(data: Dataset, reading: Reading) -> Dataset:
    """Honour the options that a Dataset can still follow, and refuse those that it was not read with."""
    is_timeless = reading.time_column == "none" and not data.is_ordered
    moot = [
        f"{role}_column" for role in ROLES if role not in data.columns or (role == "time" and is_timeless)
    ]
    moot += ["unrated"] * (data.feedback.unrated is None)
    moot = [name for name in moot if getattr(reading, name) == "none"]
    reading.refuse_changes(
        data.reading, [name for name in (*_OF_ROWS, *OF_INTERACTIONS, "ordered") if name not in moot]
    )
    columns = {role: name for role, name in data.columns.items() if role not in ("time", "clock")}
    return replace(data.without_times(), columns=columns) if is_timeless else data


def _dataset(log: Log, reading: Reading, describe: bool) -> Dataset:
    sheet, pairs = log.pairs.sheet, log.pairs
    described = facts_in_log(sheet, log.taken, reading) if describe else {}
    if describe and reading.variants and (name := named(sheet.names, reading.variants)):
        described |= {} if name in described.values() else {"variants": name}
    catalogue = catalogue_in_log(log, described)
    try:
        feedback = Feedback.of(log.ratings, log.times, reading)
    except InputError as error:
        raise sheet.error(str(error)) from None
    if log.quantities is not None:
        usual = UsualQuantities.of(pairs.items, pairs.item_codes, log.quantities)
        feedback = replace(feedback, usual_quantities=usual)
    events = log.events(feedback)
    report(sheet, log.taken | described)
    if reading.date_format is not None and "time" not in log.taken:
        sheet.warn(f"no time column for the date format; name one with {option('time_column')}")
    histories = _histories(events, len(pairs.users), len(pairs.items), sheet.name)
    if not histories.weights.max() > 0:
        remedy = (
            f"set the lowest liked rating with {option('like_from')}"
            if feedback.scale
            else "check the weights"
        )
        sheet.warn(f"no row counts as liked; {remedy}")
    histories = replace(histories, users=np.arange(len(pairs.users), dtype=np.int32))
    data = Dataset(pairs.users, pairs.items, histories, catalogue, feedback, columns=log.taken | described)
    return replace(
        data,
        log=_events_to_keep(events, histories),
        guest_sales=log.every_row.guest_sales(log.taken, reading.date_format),
    )


def _events_to_keep(events: Events, histories: Histories) -> Events | None:
    """Return the events where they say more about time than their histories do."""
    return events if events.times is not None and len(events) > len(histories.items) else None


def _histories(events: Events, n_users: int, n_items: int, name: str) -> Histories:
    histories = folded(events, n_users, n_items)
    if events.ratings is not None and histories.ratings is not None and len(histories.items) < len(events):
        replaced = int((~np.isnan(events.ratings)).sum() - (~np.isnan(histories.ratings)).sum())
        if replaced:
            notes.warning("%s: %s repeated rating(s); the later one counts", name, f"{replaced:,}")
    return histories


def read_against(source: Any, data: Dataset, reading: Reading = DEFAULTS) -> tuple[Ids, Histories]:
    """Read another table's users and their histories, in the item codes and by the weights of `data`.

    Items that `data` lacks get codes from `len(data.items)` up, and `n_items` counts them too.
    """
    users, histories, _ = read_events(source, data, reading)
    return users, histories


def read_events(source: Any, data: Dataset, reading: Reading) -> tuple[Ids, Histories, Events]:
    """Return what `read_against` does, and the events that the histories were folded from."""
    sheet = open_sheet(named_source(source)[0], "interactions", reading)
    log = read_log(sheet, reading, data.feedback, like=data.columns)
    items, places = data.items.joined(log.pairs.items)
    events = log.events(data.feedback)
    report(sheet, log.taken)
    events = replace(events, items=places[events.items])
    return log.pairs.users, _histories(events, len(log.pairs.users), len(items), sheet.name), events


def _with_events(data: Dataset, store: Any) -> Dataset:
    """Add the events of a store that `data` has not absorbed yet, with their new users and items."""
    table, absorbed = stored_interactions(store, data.absorbed)
    if not len(table):
        notes.info("Adding 0 event(s) from the event store.")
        return replace(data, absorbed=absorbed)
    columns: Any = {f"{role}_column": role for role in ("rating", "quantity") if role in table.column_names}
    active, _, events = read_events(table, data, Reading(**columns))
    data, (users, _) = data.with_items(data.items.extended(table["item"])), data.users.joined(active)
    events = replace(events, users=users.encode(active.values)[events.users])
    twice = held_already(data, events, table["event"])
    skipped = f"; the interactions hold {twice.sum():,} more already" if twice.any() else ""
    notes.info("Adding %s event(s) from the event store%s.", f"{(~twice).sum():,}", skipped)
    events, before = events.where(~twice), data.histories.take(data.users.encode(users.values))
    histories = merged(before, folded(events, len(users), len(data.items)))
    histories = replace(histories, users=np.arange(len(users), dtype=np.int32))
    log = _events_to_keep(data.events + events, histories)
    return replace(data, users=users, histories=histories, absorbed=absorbed, log=log)


def _with_stored_items(data: Dataset, store: Any) -> Dataset:
    """Lay the fields that the service was given over the item table's."""
    if not (changes := stored_fields(store)):
        return data
    notes.info(
        "Taking %s item(s) from the event store, whose fields win over the table's.", f"{len(changes):,}"
    )
    return with_puts(data, changes)

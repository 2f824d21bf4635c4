"""The values that each role needs. A column's cost for a role is its name's rank, raised by odd values."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from broaden.data import arrow
from broaden.data.feedback import EVENT_WEIGHTS
from broaden.data.ids import Ids, gaps_in
from broaden.data.names import HINTED, UNNAMED, best_matches, hinted, is_column_name, name_rank, normalised
from broaden.io.profile import Profile
from broaden.io.sheet import Sheet

NEVER = math.inf
RATING_EVENT = "(?i)rat(e|ing)|review"
# How unlikely it must be that a column is fixed for each user or item by luck.
LIKELY, CLEAR, CERTAIN = 0.3, 1e-3, 1e-6
_SOME_ROWS, _MANY_ROWS = 5, 50  # from which values overrule a loose name, and a sure one
_GIVES_WAY = 5  # to any other name, but not to a hint
_LAST = 15  # behind every column whose values fit
_FEW_VALUES = 7  # as weekdays, channels and countries have
_NOT_IDS = ("rating", "time", "event", "quantity", "score", "rank", "grade", "price", "category")
_is_rated = re.compile(r"-?(100|\d\d?)([.,]\d+)?($| ?(/|out|star))|★").match


@dataclass(frozen=True)
class Claim:
    """A column that might take a role, beside those that have one."""

    sheet: Sheet
    name: str
    rank: int  # of its name for the role
    taken: Mapping[str, str]
    is_log: bool  # where users and items come on many rows
    known: Ids | None = None  # the items of other tables, which a key should hold

    @property
    def values(self) -> Profile:
        return self.sheet.profile(self.name)

    def is_named_as(self, *roles: str) -> bool:
        return any(name_rank(self.name, role) < HINTED for role in roles)

    def describes(self, owner: str, chance: float) -> bool:
        """Tell whether the column is fixed for each "user" or for each "item"."""
        ids = {role: self.sheet.profile(self.taken[role]) for role in ("user", "item") if role in self.taken}
        key = ids.pop(owner, None)
        return key is not None and self.values.is_fixed_for(key, chance, *ids.values())

    def is_filled(self, share: float) -> bool:
        """Tell whether more than a share of the rows have a value. A sample may say yes, but never no."""
        return self.values.completeness > share or (
            (~gaps_in(self.sheet.column(self.name))).sum() > share * self.sheet.size
        )

    @property
    def never_repeats(self) -> bool:
        """Whether a log has another value on each row, as a line's number or a review's title does."""
        is_unique = self.is_log and self.values.counts.sum() >= _SOME_ROWS and self.values.uniqueness == 1
        return is_unique and self.sheet.census(self.name).uniqueness == 1

    @property
    def is_new_on_each_order(self) -> bool:
        """Whether a log has another value on each order, as where each checkout makes a new customer."""
        orders = [name for name in self.sheet.names if hinted(name, "order") and hinted(name, "shop")]
        return self.sheet.size >= _MANY_ROWS and any(
            all(
                len(of(name).values) == len(of(self.name).values)
                for of in (self.sheet.profile, self.sheet.census)
            )
            for name in orders
        )


def _id(claim: Claim) -> float:
    """Return the cost as an id. Ids repeat, and an unnamed one is a word or whole number with many values."""
    values, rank, rows = claim.values, claim.rank, claim.sheet.size
    has_many_rows = claim.is_log and rows >= _MANY_ROWS
    if rank < HINTED:
        is_line_number = claim.never_repeats or (has_many_rows and values.is_small_counts)
        return rank + is_line_number * (_GIVES_WAY if rank or has_many_rows else 0.5)
    if arrow.is_list(values.kind):
        return rank if rank == HINTED else NEVER
    # A bare `id` is a search's hit, but a log's row. Row numbers are ids where each has a title of its own.
    if rank == HINTED + 1 and claim.is_named_as("id") and len(values.values):
        titles = map(claim.sheet.profile, best_matches(claim.sheet.names, "title"))
        is_index = values.is_row_number and all(title.uniqueness < 1 for title in titles)
        return rank + _GIVES_WAY * (claim.never_repeats or is_index) + (0.5 if claim.is_log else -0.5)
    if not (values.is_text or values.is_whole) or values.is_dates or values.is_clocks or values.is_money:
        return NEVER
    if rank > HINTED and (hinted(claim.name, "status") or claim.is_named_as(*_NOT_IDS)):
        return NEVER
    is_constant = len(values.values) == 1 and rows > 3
    is_other = values.is_flag or values.is_times or hinted(claim.name, "calendar")
    if rank == UNNAMED and (is_other or claim.never_repeats or is_constant):
        return NEVER
    is_few = rank > HINTED and has_many_rows and (len(values.values) <= _FEW_VALUES or values.is_scale)
    is_index = values.is_row_number and len(values.values) > 1
    return rank + _GIVES_WAY * (claim.never_repeats or is_few or is_index or values.completeness < 0.5)


def _user(claim: Claim) -> float:
    """Return the cost as the user. An unnamed one must repeat, or an item table would pass for a log."""
    if claim.rank < HINTED:
        return _id(claim) + _GIVES_WAY * (claim.is_new_on_each_order or not claim.is_filled(0.49))
    is_tiny_listing = claim.is_log and 2 < claim.sheet.size < _SOME_ROWS and claim.values.uniqueness == 1
    is_of_items = claim.name.lower() != "name" and claim.is_named_as("title", "description", "brand")
    is_of_items |= not claim.is_log and claim.name != claim.sheet.names[0]
    if claim.rank == UNNAMED and (is_tiny_listing or is_of_items):
        return NEVER
    if normalised(claim.name) == "session":  # visits outnumber any other id, and school years do not
        ids = [name for name in claim.sheet.names if name_rank(name, "user") < claim.rank]
        sizes = [len(claim.sheet.profile(name).values) for name in ids if name_rank(name, "item") > HINTED]
        return _id(claim) - 1.5 * (len(claim.values.values) > max(sizes, default=0))
    return _id(claim)


def _item(claim: Claim) -> float:
    """Return the cost as the item. Many logs have rows without one, so only an empty column gives way."""
    return _id(claim) if claim.rank >= HINTED or claim.is_filled(0) else UNNAMED - 0.5


def _key(claim: Claim) -> float:
    """Return the cost as an item table's id: least where most known items are. Names break ties."""
    values, sheet, known = claim.values, claim.sheet, claim.known
    is_index = sheet.has_header and values.is_row_number
    is_first = claim.name == sheet.names[0] and not is_column_name(claim.name)
    rank = min(claim.rank, UNNAMED - 0.5 if is_index else HINTED + 0.5) if is_first else claim.rank
    is_code = values.is_text or (values.is_whole and not pa.types.is_floating(values.kind))
    if pa.types.is_nested(values.kind) or (
        rank == UNNAMED and (is_index or not is_code or values.uniqueness <= 0.9)
    ):
        return NEVER
    held = np.count_nonzero(np.bincount(known.encode(sheet.column(claim.name)) + 1)[1:]) if known else 0
    share = held / min(len(known), sheet.size) if known and held else 0
    # A column with no telling name, or one that only numbers the rows, may hold some of them by luck.
    is_doubtful = (rank >= HINTED and claim.name != sheet.names[0]) or (is_index and rank > 1 and share < 1)
    share /= 2 if is_doubtful else 1
    # One that holds nine tenths costs less than any hint, and so ends the search.
    return 10 * HINTED * (1 - share) + rank / 1e9 if held or rank < UNNAMED else NEVER


def is_event_value(name: str) -> bool:
    """Tell whether a name is for whatever number an event carries: a rating, a price or a duration."""
    is_value = normalised(name).endswith("value") and "rating" not in name.lower()
    return is_value or (name.startswith("properties.") and name_rank(name, "rating") < UNNAMED)


def has_rating_events(sheet: Sheet, taken: Mapping[str, str]) -> bool:
    events = sheet.ids(taken["event"])[0].values.to_pylist() if "event" in taken else []
    return any(re.search(RATING_EVENT, str(event)) for event in events)


def _rating(claim: Claim) -> float:
    """Return the cost as the rating, which varies by row, unlike an average, a price or a hotel's stars."""
    values, name, rank = claim.values, claim.name, claim.rank
    if "event" in claim.taken and is_event_value(name):
        is_read = rank < HINTED or len(values.numbers)
        if is_read and has_rating_events(claim.sheet, claim.taken):
            return rank
        rank = UNNAMED
    if not (rank < HINTED or _is_verdict(replace(claim, rank=rank))):
        return NEVER
    # Stars often agree by luck, and other numbers seldom.
    chance = CLEAR if values.is_scale or len(values.values) < 3 else LIKELY
    is_fixed = claim.describes("item", chance) or (rank > 0 and claim.describes("user", CLEAR))
    if is_fixed and len(values.numbers) >= (3 if values.is_scale else 1):
        return NEVER
    # Unnamed amounts with a long tail may be hours played, and are later read as quantities.
    is_amount = is_event_value(name) or name.isdecimal()
    if is_amount and values.is_money:
        return rank if name.isdecimal() and 5 * np.nanmedian(values.rows) <= values.numbers.max() else NEVER
    return rank


def _is_verdict(claim: Claim) -> bool:
    """Tell whether a column that is not named as a rating holds a yes or no to the item, or a scale."""
    values, name = claim.values, claim.name
    if hinted(name, "attribute") or claim.is_named_as("category"):
        return False
    if claim.rank < UNNAMED and re.search("rating|stars", normalised(name)) and values.texts:
        return all(map(_is_rated, values.texts))  # it is read, or else refused
    if values.is_flag:
        return hinted(name, "verdict") and len(values.values) > 1 and "event" not in claim.taken
    if not values.is_scale or claim.rank < UNNAMED or hinted(name, "verdict"):
        return values.is_scale
    # With no hint it must run up to 5 or 10 and reverse some rows. Counts thin out towards the top.
    low, top = values.numbers.min(), values.numbers.max()
    if top not in (5, 10) or not 0 <= low < top / 2 or values.is_row_number or len(values.values) < top / 2.5:
        return False
    is_thinning = 2 * (values.rows == top).sum() < values.counts[values.numbers <= top / 5].max(initial=0)
    is_other = hinted(name, "measure") or claim.is_named_as("quantity", "rank", "price", "time")
    return not (is_thinning and np.nanmean(values.rows) < top / 2) and not is_other


def _quantity(claim: Claim) -> float:
    """Return the cost as the quantity. A loosely named one varies by row, unlike what an item weighs."""
    if claim.rank == 0 or claim.rank >= HINTED:
        return NEVER if claim.rank else 0
    return NEVER if claim.describes("item", CERTAIN if claim.values.is_whole else LIKELY) else claim.rank


def _event(claim: Claim) -> float:
    """Return the cost as the event: a few labels that vary by row.

    Where the name gives no hint, they must include a purchase or a dislike.
    """
    values, rank = claim.values, claim.rank
    if rank < HINTED:
        is_constant = rank > 0 and len(values.values) == 1 and claim.sheet.size >= _MANY_ROWS
        is_kind_of_item = is_constant or claim.describes("item", LIKELY if rank else CERTAIN)
        return NEVER if is_kind_of_item and values.is_text and not values.is_events else rank
    if not values.labels or hinted(claim.name, "attribute") or claim.is_named_as("category"):
        return NEVER
    if rank < UNNAMED and values.is_events:
        return rank
    weights = values.event_weights
    is_telling = values.is_events and not np.isnan(weights).any() and (weights == EVENT_WEIGHTS["buy"]).any()
    is_telling |= (weights == EVENT_WEIGHTS["dislike"]).any() and len(weights) <= _SOME_ROWS
    is_rated = best_matches(claim.sheet.names, "rating") not in ([], [claim.name])
    return rank if is_telling and len(weights) > 1 and not is_rated else NEVER


def _time(claim: Claim) -> float:
    """Return the cost as the time, which varies by row, unlike a sign-up, and comes before shipping."""
    values, name, rank = claim.values, claim.name, claim.rank
    is_time = values.is_dates if rank == UNNAMED else values.is_times or values.is_serial_days
    if not is_time:  # a counter will do if there are no dates, and other text gets its own error
        if rank >= HINTED or (hinted(name, "later") and len(values.numbers) and values.uniqueness < 0.5):
            return NEVER  # the latter is a duration
        return rank + (_LAST + _GIVES_WAY if len(values.numbers) else 3 * _LAST)
    is_later = hinted(name, "later")
    is_fixed = claim.describes("user", 2 * LIKELY) or claim.describes("item", 2 * LIKELY)
    if hinted(name, "attribute"):
        return NEVER if is_fixed or rank >= HINTED else 2 * _LAST
    if rank >= HINTED and claim.describes("item", CLEAR):
        return NEVER
    return rank + _LAST * (is_fixed or is_later or values.completeness < 0.5) + is_later


def _named(claim: Claim) -> float:
    return claim.rank if claim.rank < HINTED else NEVER


def _fact(claim: Claim) -> float:
    """Return the cost as a fact about items. In a log it must be fixed for each, but for a few slips."""
    if claim.rank >= HINTED or not claim.is_log:
        return _named(claim)
    values, items = claim.values, claim.sheet.profile(claim.taken["item"])
    if "." in claim.name or normalised(claim.name) in ("name", "tag", "tags", "summary"):
        # These often describe the user, the order or the page, so a gap counts against them too.
        same, _ = Profile(arrow.from_numpy(values.codes)).agreements(items)
        is_varied = len(values.values) > 1 or arrow.is_list(values.kind)
        is_vouched = (
            len(same) >= 3
            or normalised(claim.name) == "tags"
            or claim.rank == 0
            or name_rank(claim.name.rpartition(".")[0], "item") < UNNAMED
        )
        return claim.rank if is_varied and is_vouched and (~same).sum() <= 0.1 * len(same) else NEVER
    same, _ = values.agreements(items)
    return claim.rank if (~same).sum() <= max(1, len(same) / 2) else NEVER


def _title(claim: Claim) -> float:
    """Return the cost as the title. Beside `book` or `film`, a bare `name` may be the writer's."""
    if hinted(claim.name, "work") and claim.values.is_prose and not claim.is_log:
        names = [name for name in claim.sheet.names if name.lower() == "name"]
        least = claim.sheet.profile(names[0]).uniqueness if names else 0.5
        return (0.5 if names else _GIVES_WAY) if claim.values.uniqueness >= least else NEVER
    if (cost := _fact(claim)) == NEVER or claim.values.is_text:
        return cost
    return NEVER if claim.is_log and arrow.is_list(claim.values.kind) else cost + _GIVES_WAY


def _category(claim: Claim) -> float:
    cost = _fact(claim)
    return cost if cost == NEVER else cost + _GIVES_WAY * bool(len(claim.values.numbers))


# In the order in which they are found.
COSTS: dict[str, Callable[[Claim], float]] = {
    "user": _user,
    "item": _item,
    "key": _key,
    "event": _event,
    "rating": _rating,
    "quantity": _quantity,
    "time": _time,
    "title": _title,
    "category": _category,
    "description": _fact,
    "brand": _fact,
    **dict.fromkeys(("price", "score", "rank", "grade", "subtopic"), _named),
}

"""Compiles a call's rules into a mask, a bonus and constraints."""

from collections.abc import Mapping
from functools import reduce
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from broaden._numeric.progress import notes
from broaden._numeric.scores import Scores
from broaden._numeric.sparse import Sparse, offsets_of, row_numbers
from broaden.data.catalogue import is_stock
from broaden.data.dataset import Dataset
from broaden.data.ids import Ids
from broaden.data.settings import Settings
from broaden.data.user_items import UserItems
from broaden.errors import InputError, check_number
from broaden.io.conditions import matching
from broaden.io.rules import id_list, read_rule
from broaden.pipeline.feed import Feed
from broaden.pipeline.mask import EVERYTHING, Mask
from broaden.pipeline.requests import Requests
from broaden.variety.limits import NO_LIMITS

_NONE = np.empty(0, np.int32)
_BOOST_LEVELS = 8
_NEWEST = 0.25  # of the items that have sold


class Group(NamedTuple):
    """The listings that meet a condition, and what a boost, floor or share asks of them."""

    condition: str
    members: np.ndarray  # bool, one a listing
    amount: float

    def held(self, listings: np.ndarray) -> np.ndarray:
        """Count the members in each list."""
        return np.count_nonzero(self.members.take(listings), axis=-1)


class Quotas(NamedTuple):
    """The candidates that rules need however low they score. Each array has one row a quota."""

    members: np.ndarray  # bool, one a listing
    wanted: np.ndarray  # the candidates hold so many members, if the ranker scores them
    required: np.ndarray  # and the fallback makes them up to so many
    offsets: np.ndarray  # into `items`
    items: np.ndarray  # those that may be listed as a member


def _own_rows(shown: UserItems, requests: Requests) -> np.ndarray:
    """Return the list in `after` that each request goes on from, or -1. Another shelf's is above them all."""
    assert requests.users is not None
    is_shelf = shown.are_items and len(shown.users) == 1
    if shown.are_items == requests.are_items and not is_shelf and not requests.users.null_count:
        return shown.users.encode(requests.users)
    if len(shown.users) > 1:
        raise InputError("after has several lists, and none is this call's; give one list, or its items")
    return np.full(len(requests), len(shown.users) - 1, np.int32)


class Rules:
    """One call's rules as arrays.

    The variant to list is chosen first, and the rules judge that row of the item table. So most arrays have
    one entry a *listing*. Listing i is item i, as the variant that this call prefers. Each variant follows as
    a listing of its own, for a request that is shown another. The last, -1, is an empty slot.
    """

    def __init__(
        self,
        settings: Settings,
        data: Dataset,
        items: Ids,
        unavailable: np.ndarray | None = None,
        on_offer: np.ndarray | None = None,
    ) -> None:
        """Compile the settings. The two marks are as in `Live`, and `items` may go on past the data's."""
        self.items, self.notes = items, list[str]()  # the notes say what cannot be met for anyone
        self.table = data.catalogue if items.aliases is None else data.catalogue.variants or data.catalogue
        self._products = _NONE if items.alias_codes is None else items.alias_codes  # of the variants
        self.variants: np.ndarray | None = None  # each listing's row in the table of variants, or -1
        pins = [] if settings.pin is None else id_list(settings.pin, known=items)
        n = min(settings.n, len(items))

        # The mask.
        allow, self.allowed_for = self._read(settings.allow, "allow")
        exclude, self.excluded_for = self._read(settings.exclude, "exclude")
        if items.aliases is not None:
            self.variants = np.concatenate([np.full(len(items), -1), np.arange(len(self._products)), [-1]])
        self.passing = self._filter(allow, settings.where, unavailable)
        if self.variants is not None:
            self._choose_variants(self.variants, pins, on_offer)
        allowed = np.append(self.passing[: len(items)], False)
        allowed[items.positions(exclude or ())] = False
        eligible = self.passing & self._by_item(allowed[:-1])
        self.pins = self._pin(pins, allowed)
        allowed[self.pins] = False  # so that no page repeats them
        self.allowed = EVERYTHING if allowed[:-1].all() and self.variants is None else allowed[:-1]

        # The bonus: relevance that is added to each listing.
        boosts = self._groups(settings.boost, "boost")
        boost = np.sum([one.members * np.float32(one.amount) for one in boosts], axis=0) if boosts else None
        self.bonus = self._less_fades(boost, settings.fade) if settings.fade else boost
        self.share_bonuses: np.ndarray | None = None  # pages × listings, once `shares` has solved them

        # The constraints.
        self.floors, self.shares = self._groups(settings.floors), self._groups(settings.shares)
        self._note_unmet_floors(eligible, n)
        self.limits, self.room = NO_LIMITS, np.inf  # the caps let in no more items than `room`
        self.has_caps, self.can_space = bool(settings.caps), bool(settings.spacing)
        if settings.spacing:
            self._space(settings.spacing, eligible)
        if settings.caps:
            self._cap(settings.caps, eligible, n)
        favoured = [one for one in (*self.floors, *self.shares, *boosts) if one.amount > 0]
        lifts = settings.variety or settings.reach or favoured  # the papers' own parameters keep their lists
        self.off_sale = self._off_sale(data, on_offer, favoured) if lifts else None
        self.quotas = self._quotas(boost, n)

    @property
    def chooses(self) -> bool:
        """Whether a list may differ from the first of the items that the mask lets through."""
        return len(self.limits.caps) > 0 or self.bonus is not None or self.quotas is not None

    @property
    def differs_by_user(self) -> bool:
        return self.allowed_for is not None or self.excluded_for is not None

    def feeds(self, after: Any, requests: Requests) -> tuple[Feed, np.ndarray]:
        """Return the feeds that `after` names, without unknown items, and each request's row among them."""
        ids, rule = self._read(after, "after")
        if rule is None or requests.users is None:
            listings, rows = self._listings(ids or []), np.zeros(len(requests), np.int32)
            offsets = np.array([0, len(listings)])
        else:
            listings, rows = self._listings(rule.items.values)[rule.codes], _own_rows(rule, requests)
            offsets = rule.offsets
        offsets, listings = offsets_of(listings >= 0)[offsets], listings[listings >= 0]
        items = listings.copy()
        items[listings >= len(self.items)] = self._products[
            listings[listings >= len(self.items)] - len(self.items)
        ]
        return Feed(offsets, items, listings), rows

    def mask(self, requests: Requests) -> Mask | None:
        """Return what holds for each request alone, beside its history; None where nothing does."""
        size, masks = len(self.items), list[Mask]()
        if (rule := self.allowed_for) is not None and requests.users is not None:
            offsets, codes, restricted = rule.of_users(requests.users)
            if free := np.count_nonzero(~restricted):
                notes.warning("allow has no row for %s user(s), who may be shown any item", f"{free:,}")
            listings = self._listings(rule.items.values).take(codes)
            if self.variants is not None:  # a product's last entry counts
                listings = listings[np.lexsort((-self._preference[listings], row_numbers(offsets)))]
            items = np.where(self.passing, self._by_item(np.arange(size, dtype=np.int32)), np.int32(-1))
            masks.append(
                Mask(offsets, items[listings], listings, restricted, size, self.variants is not None)
            )
        if (rule := self.excluded_for) is not None and requests.users is not None:
            offsets, codes, named = rule.of_users(requests.users)
            if len(named) > 1 and len(rule.users) and not named.any():
                notes.warning(
                    "exclude names none of these users; its first is %r", rule.users.values[0].as_py()
                )
            masks.append(Mask.barring(offsets, self.items.encode(rule.items.values).take(codes), size))
        if requests.excluded is not None:
            masks.append(Mask.of_lists(requests.excluded, size))
        return reduce(Mask.joined, masks) if masks else None

    def with_scored_variants(self, mask: Mask, scores: Scores) -> Mask:
        """List each product as the variant that an outside ranker scored, where the rules let it in."""
        if scores.variants is None:
            return mask
        listings = np.where(scores.variants < 0, np.int32(-1), scores.variants + np.int32(len(self.items)))
        kept, rows = self.passing[listings] & self.allowed[scores.items], row_numbers(scores.offsets)
        if mask.restricted.any():
            named = row_numbers(mask.offsets).astype(np.int64) << 32 | mask.listings
            kept &= ~mask.restricted[rows] | np.isin(rows.astype(np.int64) << 32 | listings, named)
        items = np.where(kept, scores.items, np.int32(-1))
        return mask.joined(Mask(scores.offsets, items, listings, mask.restricted, mask.n_items, True))

    def shortfalls(self, listings: np.ndarray, crowded: np.ndarray, n: int) -> dict[str, np.ndarray]:
        """Return, for each way in which a rule can fall short, the lists in which it did."""
        sizes = np.count_nonzero(listings >= 0, axis=1)
        found = {f"the caps left {{}} short of {n} items": (sizes > 0) & (sizes < n)} if self.has_caps else {}
        if self.limits.span > 1:
            found["the spacing gave way in {}"] = crowded.any(axis=1)
        for floor in self.floors:
            condition = repr(floor.condition).replace("{", "{{").replace("}", "}}")
            found[f"the floor {condition} is not met in {{}}"] = floor.held(listings) < floor.amount
        return found

    def by_listing(self, labels: Sparse) -> Sparse:
        """Give each listing the labels of its item. `labels` may end before the items do."""
        labels = labels.lengthened((size := len(self.items)) + 1)
        return labels if self.variants is None else labels.take(np.r_[:size, self._products, size])

    def _by_item(self, values: np.ndarray) -> np.ndarray:
        """Give each listing its item's value, and the empty slot zero."""
        return np.concatenate([values, values[self._products], np.zeros(1, values.dtype)])

    def _by_row(self, marks: np.ndarray) -> np.ndarray:
        """Mark each listing whose row of the table is marked."""
        marks = np.concatenate([marks, np.zeros(max(len(self.items) - len(marks), 0) + 1, bool)])
        return marks if self.variants is None else marks[self.variants]

    def _items_with(self, marks: np.ndarray) -> np.ndarray:
        """Mark each item that has a marked listing."""
        found = marks[: len(self.items)].copy()
        found[self._products[marks[len(self.items) : -1]]] = True
        return found

    def _listings(self, ids: Any) -> np.ndarray:
        """Return each id's listing: a variant's own, or else the item's, or -1."""
        if self.items.aliases is None:
            return self.items.encode(ids)
        variants = self.items.aliases.encode(ids)
        return np.where(variants < 0, self.items.encode(ids), variants + np.int32(len(self.items)))

    def _read(self, given: Any, rule: str) -> tuple[list[Any] | None, UserItems | None]:
        """Return the ids that a rule names for everyone, and each user's own."""
        if given is None:
            return None, None
        ids, tables = split_entries(read_rule(given, rule, self.items))
        if len(tables) > 1 or (tables and ids and rule != "exclude"):
            beside = ", and no ids beside it" * (rule != "exclude")
            raise InputError(f"{rule} takes one table of users and items{beside}")
        for named in () if rule == "after" else (ids, *(table.items.values for table in tables)):
            if len(named) and self.items.encode(named[:1])[0] < 0 and (self.items.encode(named) < 0).all():
                self.notes.append(f"{rule} names no known item; its first is {id_list(named[:1])[0]!r}")
        return (ids or None, tables[0]) if tables else (ids, None)

    def _filter(self, allow: list[Any] | None, where: Any, unavailable: np.ndarray | None) -> np.ndarray:
        """Mark the listings that pass `allow`, `where` and the service's availability."""
        passing = np.full(len(self.items) + len(self._products) + 1, allow is None)
        if allow is not None:
            passing[self._listings(allow)] = True
        if unavailable is not None:
            passing[:-1] &= ~np.roll(unavailable, -len(self._products))
        if where:
            passing &= (meeting := self._by_row(matching(self.table, where, self.notes)))
            if not meeting.any():
                self.notes.append(f"no item meets the filter {where!r}")
        passing[-1] = False
        return passing

    def _choose_variants(self, variants: np.ndarray, pins: list[Any], on_offer: np.ndarray | None) -> None:
        """List each product as a variant that passes: pinned, else in stock, the most liked first."""
        size, stock = len(self.items), self.table.stock()
        self._stock = stock if on_offer is None else np.where(on_offer[: len(stock)], 1, stock)
        self._preference = np.arange(len(variants)) + len(variants) * self._by_row(self._stock <= 0)
        self._preference[self._listings(pins)[::-1]] = -1 - np.arange(len(pins))
        choices = np.flatnonzero(self.passing[size:-1])
        choices = choices[np.argsort(self._preference[size + choices])]
        products, firsts = np.unique(self._products[choices], return_index=True)
        variants[products] = choices[firsts]
        self.passing[self._products] = False
        self.passing[products] = True

    def _pin(self, ids: list[Any], allowed: np.ndarray) -> np.ndarray:
        """Return the pinned items that the filters let through, in order."""
        if not ids:
            return _NONE
        codes = self.items.positions(ids)
        if (codes < 0).any():
            raise InputError(f"cannot pin {ids[codes.argmin()]!r}: there is no such item")
        pins = np.array(list(dict.fromkeys(codes.tolist())), np.int32)
        self.notes += [f"the pin {pin!r} is filtered out" for pin in self.items.plain(pins[~allowed[pins]])]
        return pins[allowed[pins]]

    def _groups(self, given: Mapping[str, float] | None, noun: str | None = None) -> list[Group]:
        """Return a rule's conditions as groups. With a `noun`, note those that no item meets."""
        groups = [
            Group(condition, self._by_row(matching(self.table, condition, self.notes)), amount)
            for condition, amount in (given or {}).items()
        ]
        empty = [one.condition for one in groups if noun and one.amount and not one.members.any()]
        self.notes += [f"the {noun} {condition!r} matches no item" for condition in empty]
        return [one for one in groups if one.amount]

    def _less_fades(self, boost: np.ndarray | None, fade: Mapping[Any, float]) -> np.ndarray:
        for amount in fade.values():
            check_number("a fade", -1 if amount is None else amount, Real, 0, 1e6)
        fades = np.zeros(len(self.items) + 1, np.float32)
        fades[self.items.positions(fade)] = list(fade.values())
        return (0 if boost is None else boost) - self._by_item(fades[:-1])

    def _note_unmet_floors(self, eligible: np.ndarray, n: int) -> None:
        for floor in self.floors:
            found = int(np.count_nonzero(self._items_with(floor.members & eligible)))
            if floor.amount > min(found, n):
                cause = f"only {found:,} eligible item(s) match" if found < n else f"a list holds {n:,}"
                self.notes.append(f"the floor {floor.condition!r} cannot be met: {cause}")

    def _labels(self, column: str, eligible: np.ndarray) -> tuple[Sparse, np.ndarray, int]:
        """Return each listing's labels, how many eligible ones have each label, and how many have none."""
        labels = self.table.groups(column)[1]
        labels = labels.lengthened(len(eligible)) if self.variants is None else labels.take(self.variants)
        supply = np.bincount(labels.columns[np.repeat(eligible, labels.sizes)], minlength=labels.width)
        return labels, supply, int(np.count_nonzero(eligible & (labels.sizes == 0)))

    def _space(self, spacing: Mapping[str, int], eligible: np.ndarray) -> None:
        """Add to `limits`. With fewer labels than places, no list can keep its distance."""
        for column, distance in spacing.items():
            labels, supply, unlabelled = self._labels(column, eligible)
            self.can_space &= int(np.count_nonzero(supply)) + unlabelled >= distance
            self.limits = self.limits.adding(labels, distance=distance)

    def _cap(self, caps: Mapping[str, int], eligible: np.ndarray, n: int) -> None:
        """Add to `limits`, and set `room`."""
        too_many = False
        for column, cap in caps.items():
            (labels, supply, unlabelled), cap = self._labels(column, eligible), min(cap, len(self.items))
            self.room = min(self.room, np.minimum(supply, cap).sum() + unlabelled)
            self.limits = self.limits.adding(labels, cap)
            too_many |= np.bincount(labels.take(self.pins[:n]).columns).max(initial=0) > cap
        if too_many:
            self.notes.append("the caps do not let all the pins into one list")

    def _off_sale(
        self, data: Dataset, on_offer: np.ndarray | None, favoured: list[Group]
    ) -> np.ndarray | None:
        """Mark the listings that no dial or rule may lift, or return None if there are none."""
        off_sale, stock = data.off_sale.copy(), self.table.stock()
        if (stock <= 0).sum() > len(stock) / 2 and not (stock > 0).any():
            column = next(filter(is_stock, self.table.table.column_names))
            self.notes.append(f"the column {column!r} has no item in stock, so no dial or rule moves one up")
        if on_offer is not None:
            off_sale &= ~on_offer[len(self._products) :]
        for group in favoured if off_sale.any() else ():
            off_sale &= ~_still_on_sale(self._items_with(group.members)[: len(off_sale)], data)
        marks = self._by_item(np.append(off_sale, np.zeros(len(self.items) - len(off_sale), bool)))
        if self.variants is not None:  # a variant's own stock comes before what is known of its product
            marks = self._by_row(self._stock <= 0) | (marks & ~self._by_row(self._stock > 0))
        return marks if marks.any() else None

    def _quotas(self, boost: np.ndarray | None, n: int) -> Quotas | None:
        needs = [(one.members, int(min(one.amount, n))) for one in self.floors]
        quotas = [(members, choice_for(need), need) for members, need in needs]
        quotas += [(one.members, n, n) for one in self.shares]
        if boost is not None:  # the best n at or above each level hold all that the boosts can list
            levels = np.unique(boost[:-1])[1:]
            quotas += [(boost >= level, n, 0) for level in levels[:: -(-len(levels) // _BOOST_LEVELS) or 1]]
        if not quotas:
            return None
        members, wanted, required = map(np.array, zip(*quotas, strict=True))
        members &= self.passing if self.off_sale is None else self.passing & ~self.off_sale
        items = [np.flatnonzero(self._items_with(row)) for row in members]
        return Quotas(
            members, wanted, required, offsets_of(np.array(list(map(len, items)))), np.hstack(items)
        )


def choice_for(floor: float) -> int:
    """Return how many of a floor's items `variety` chooses among. Deeper ones are seldom relevant."""
    return int(10 + 5 * floor)


def split_entries(entries: list[Any]) -> tuple[list[Any], list[UserItems]]:
    """Return the plain ids of a rule that has been read, and its tables of users and items."""
    tables = [one for one in entries if isinstance(one, UserItems)]
    return [one for one in entries if not isinstance(one, UserItems)] if tables else entries, tables


def _still_on_sale(members: np.ndarray, data: Dataset) -> np.ndarray:
    """Mark the items of a boost, floor or share that count as on sale though they do not sell.

    In a clearance, where none sells, all do. Among new arrivals, those that have never sold do.
    """
    if (members & ~data.off_sale).any():
        first = data.trend.first if data.trend else np.full(len(members), np.nan)
        sold = ~np.isnan(first)
        is_old = (own := first[members & sold]).size and np.mean(first[sold] >= np.median(own)) > _NEWEST
        members = members & ~sold & (not is_old)
    return members & ~data.out_of_stock

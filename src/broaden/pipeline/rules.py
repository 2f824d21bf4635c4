"""Turns a call's rules from ids and conditions into arrays over item codes."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from broaden._numeric.sparse import Sparse, row_entries
from broaden.data.catalogue import Catalogue
from broaden.data.ids import Ids
from broaden.data.settings import Settings
from broaden.errors import InputError, check_number
from broaden.io.conditions import matching
from broaden.io.rules import id_list
from broaden.pipeline.eligible import EVERYTHING, Eligible, spelled_out
from broaden.pipeline.quotas import Quota
from broaden.variety.limits import NO_LIMITS, Limits

_NO_PINS = np.empty(0, np.int32)
_BOOST_LEVELS = 8


class Group(NamedTuple):
    """The items that meet a condition, and what a rule asks of them."""

    condition: str
    members: np.ndarray  # bool, one an item and a last one for an empty slot
    amount: float

    def listed(self, lists: np.ndarray) -> np.ndarray:
        """Count the members in each list."""
        return np.count_nonzero(self.members.take(lists), axis=1)


class Rules(NamedTuple):
    eligible: Eligible
    allowed: np.ndarray  # bool, one an item, or EVERYTHING. Pins are out, so that no page repeats them
    pins: np.ndarray  # int32 items, in order
    limits: Limits
    room: float  # the caps let in no more items than this
    bonuses: np.ndarray | None  # float32 relevance added to each item: its boosts less its fade
    floors: list[Group]
    shares: list[Group]
    favoured: list[Group]  # the floors, the shares, and the boosts above 0
    quotas: list[Quota]
    notes: list[str]  # on what cannot be met for anyone

    @classmethod
    def of(
        cls, settings: Settings, items: Ids, catalogue: Catalogue, unavailable: np.ndarray | None
    ) -> "Rules":
        eligible = Eligible.of(settings, items, catalogue, unavailable)
        allowed, pins, notes, n = (
            eligible.allowed,
            _NO_PINS,
            list(eligible.notes),
            min(settings.n, len(items)),
        )
        boosts, floors, shares = (
            _groups(given, catalogue, len(items), notes)
            for given in (settings.boost, settings.floors, settings.shares)
        )
        notes += [f"the boost {one.condition!r} matches no item" for one in boosts if not one.members.any()]
        for one in floors:
            found = int(np.count_nonzero(one.members[:-1] & spelled_out(allowed, items)))
            if one.amount > min(found, n):
                cause = f"only {found:,} eligible item(s) match" if found < n else f"a list holds {n:,}"
                notes.append(f"the floor {one.condition!r} cannot be met: {cause}")
        boost = sum(one.members * np.float32(one.amount) for one in boosts) if boosts else None
        quotas = [
            Quota(one.members, choice_for(min(one.amount, n)), int(min(one.amount, n))) for one in floors
        ]
        quotas += [Quota(one.members, n, n) for one in shares]
        quotas += [Quota(members, n, 0) for members in _boost_levels(boost)]
        favoured = [one for one in (*floors, *shares, *boosts) if one.amount > 0]
        if settings.pin is not None:
            pins, allowed = _pins(settings.pin, items), spelled_out(allowed, items).copy()
            notes += [f"the pin {pin!r} is filtered out" for pin in items.plain(pins[~allowed[pins]])]
            pins = pins[allowed[pins]]
            allowed[pins] = False
        limits, room = _caps(settings.caps, catalogue, allowed, len(items))
        if len(pins) and len(limits.caps):
            taken = limits.groups[row_entries(limits.offsets, pins[:n])[1]]
            if (np.bincount(taken, minlength=len(limits.caps)) > limits.caps).any():
                notes.append("the caps do not let all the pins into one list")
        bonuses = _less_fades(boost, settings.fade, items)
        room += len(pins)
        return cls(eligible, allowed, pins, limits, room, bonuses, floors, shares, favoured, quotas, notes)

    @property
    def has_caps(self) -> bool:
        return len(self.limits.caps) > 0

    @property
    def chooses(self) -> bool:
        """Whether a list may differ from the first of the eligible items."""
        return self.has_caps or self.bonuses is not None or bool(self.quotas)

    def shortfalls(self, lists: np.ndarray, n: int) -> dict[str, np.ndarray]:
        """Return, for each way in which a rule can fall short, the lists in which it did."""
        sizes = np.count_nonzero(lists >= 0, axis=1)
        found = {f"the caps left {{}} short of {n} items": (sizes > 0) & (sizes < n)} if self.has_caps else {}
        for floor in self.floors:
            condition = repr(floor.condition).replace("{", "{{").replace("}", "}}")
            found[f"the floor {condition} is not met in {{}}"] = floor.listed(lists) < floor.amount
        return found


def choice_for(floor: float) -> int:
    """Return how many of a floor's items `variety` chooses among. Deeper ones are seldom relevant."""
    return int(10 + 5 * floor)


def _groups(
    given: Mapping[str, float] | None, catalogue: Catalogue, size: int, notes: list[str]
) -> list[Group]:
    groups = []
    for condition, amount in (given or {}).items():
        members = np.zeros(size + 1, bool)
        members[: catalogue.size] = matching(catalogue, condition, notes)
        groups += [Group(condition, members, amount)] if amount else []
    return groups


def _boost_levels(boost: Any) -> list[np.ndarray]:
    """Return the items boosted by at least each amount. The best n of each hold all that a boost can list."""
    if boost is None:
        return []
    levels = np.unique(boost[:-1])[1:]
    levels = levels[:: -(-len(levels) // _BOOST_LEVELS) or 1]
    return [np.append(boost[:-1] >= level, False) for level in levels]


def _less_fades(boost: Any, fade: Any, items: Ids) -> np.ndarray | None:
    if not fade:
        return boost
    for amount in fade.values():
        check_number("a fade", -1 if amount is None else amount, Real, 0, 1e6)
    fades = np.zeros(len(items) + 1, np.float32)
    fades[items.positions(list(fade))] = list(fade.values())
    fades[-1] = 0
    return -fades if boost is None else boost - fades


def _pins(pin: Any, items: Ids) -> np.ndarray:
    ids = id_list(pin)
    codes = items.positions(ids)
    if (codes < 0).any():
        raise InputError(f"cannot pin {ids[codes.argmin()]!r}: there is no such item")
    return np.array(list(dict.fromkeys(codes.tolist())), np.int32)


def _caps(caps: Any, catalogue: Catalogue, allowed: np.ndarray, size: int) -> tuple[Limits, float]:
    if not caps:
        return NO_LIMITS, np.inf
    members, limits, room = None, [], np.inf
    for column, cap in caps.items():
        check_number(f"the cap on {column!r}", -1 if cap is None else cap, Integral, 0, np.inf)
        groups, cap = catalogue.groups(column)[1].lengthened(size), min(cap, size)
        in_stock = groups if allowed is EVERYTHING else groups.take(np.flatnonzero(allowed))
        stock = np.bincount(in_stock.columns, minlength=groups.width)
        room = min(room, np.minimum(stock, cap).sum() + np.count_nonzero(in_stock.sizes == 0))
        limits.append(np.full(groups.width, cap, np.int32))
        members = groups if members is None else Sparse.beside([members, groups])
    assert members is not None
    return NO_LIMITS._replace(
        offsets=members.offsets, groups=members.columns, caps=np.concatenate(limits)
    ), room

"""Works out which items a call's filters let through, for everyone and for each user."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from broaden._numeric.progress import notes
from broaden._numeric.sparse import row_entries, row_numbers
from broaden.data.arrow import from_numpy, to_numpy
from broaden.data.catalogue import Catalogue
from broaden.data.ids import Ids
from broaden.data.settings import Settings
from broaden.data.user_items import UserItems
from broaden.errors import InputError
from broaden.io.conditions import matching
from broaden.io.rules import id_list, read_rule
from broaden.pipeline.filters import Exclusions, Filters
from broaden.pipeline.requests import Requests
from broaden.pipeline.variants import Variants

EVERYTHING = np.empty(0, bool)


class Eligible(NamedTuple):
    allowed: np.ndarray  # bool, one an item, or EVERYTHING
    variants: Variants | None
    allowed_for: UserItems | None  # a user who is not named may be shown anything
    excluded_for: UserItems | None
    notes: list[str]

    @classmethod
    def of(
        cls, settings: Settings, items: Ids, catalogue: Catalogue, unavailable: np.ndarray | None
    ) -> "Eligible":
        """`unavailable` marks the items' aliases, if they have any, and then the items."""
        (allow, allowed_for), (exclude, excluded_for) = (
            _split(settings, rule) for rule in ("allow", "exclude")
        )
        aliases, variants = items.aliases, None
        if aliases is None:
            allowed = _passing(allow, settings.where, items, catalogue, unavailable)
        else:  # filters choose among a product's variants, and it is allowed if one is left
            gone = [None, None] if unavailable is None else np.split(unavailable, [len(aliases)])
            passing = _passing(
                allow, settings.where, aliases, catalogue.variants or Catalogue.empty(0), gone[0]
            )
            pinned = aliases.positions([] if settings.pin is None else id_list(settings.pin))
            variants = Variants.of(items, spelled_out(passing, aliases), pinned)
            allowed = spelled_out(_passing(allow, settings.where, items, catalogue, gone[1]), items)
            allowed[items.alias_codes] = variants.listed[items.alias_codes] >= 0
        if exclude is not None:
            allowed = spelled_out(allowed, items) & ~_marked(exclude, items)
        unknown = [
            f"{rule} names no known item; its first is {ids[0]!r}"
            for rule, ids in (("allow", allow), ("exclude", exclude))
            if ids and items.positions(ids[:1])[0] < 0 and (items.positions(ids) < 0).all()
        ]
        unknown += [
            f"{rule} names no known item; its first is {own.items.plain(own.codes[:1])[0]!r}"
            for rule, own in (("allow", allowed_for), ("exclude", excluded_for))
            if own is not None and len(own.codes) and (items.encode(own.items.values) < 0).all()
        ]
        if settings.where and not matching(catalogue.variants or catalogue, settings.where, unknown).any():
            unknown.append(f"no item meets where={settings.where!r}")
        return cls(allowed, variants, allowed_for, excluded_for, unknown)

    @property
    def differs_by_user(self) -> bool:
        return self.allowed_for is not None or self.excluded_for is not None

    def filters(self, requests: Requests, items: Ids) -> Filters | None:
        """Return each request's own filters, beside what its history excludes; None where there are none."""
        if not self.differs_by_user or requests.users is None:
            return None if requests.excluded is None else Filters(requests.excluded)
        filters = Filters(Exclusions.none(len(requests))).excluding(requests.excluded)
        if self.excluded_for is not None:
            excluded, named = _by_request(self.excluded_for, requests, items)
            filters = filters.excluding(excluded)
            if len(named) > 1 and len(users := self.excluded_for.users) and not named.any():
                notes.warning("exclude names none of these users; its first is %r", users.values[0].as_py())
        if self.allowed_for is None:
            return filters
        allowed, restricted = _by_request(self.allowed_for, requests, items)
        if self.variants is not None:
            named = self._named_variants(requests, items).items
            passing = (named < 0) | self.variants.allowed[named]
            allowed = allowed._replace(items=np.where(passing, allowed.items, np.int32(-1)))
        if free := len(restricted) - np.count_nonzero(restricted):
            notes.warning("allow has no row for %s user(s), who may be shown any item", f"{free:,}")
        return Filters(filters.excluded, allowed, restricted)

    def own_variants(
        self, requests: Requests, rows: np.ndarray, listed: np.ndarray, items: Ids
    ) -> np.ndarray:
        """Return the variants `listed` for `rows`, or the same products' that their users are allowed."""
        if self.allowed_for is None or self.variants is None or requests.users is None:
            return listed
        assert items.alias_codes is not None
        offsets, named = self._named_variants(requests, items)
        kept = (named >= 0) & self.variants.allowed[named]
        owners, named, asking = row_numbers(offsets)[kept].astype(np.int64) << 32, named[kept], rows << 32
        products = from_numpy(asking | items.alias_codes[listed])
        places = to_numpy(pc.index_in(products, from_numpy(owners | items.alias_codes[named])), -1)
        stays = (listed < 0) | (places < 0) | np.isin(asking | listed, owners | named)
        return np.where(stays, listed, np.append(named, -1)[places]).astype(listed.dtype)

    def _named_variants(self, requests: Requests, items: Ids) -> Exclusions:
        """Return the variants that each request's `allow` names, with -1 for any other id."""
        assert self.allowed_for is not None and items.aliases is not None
        return _by_request(self.allowed_for, requests, items.aliases)[0]


def spelled_out(allowed: np.ndarray, items: Ids) -> np.ndarray:
    return np.ones(len(items), bool) if allowed is EVERYTHING else allowed


def _split(settings: Settings, rule: str) -> tuple[list[Any] | None, UserItems | None]:
    """Return the ids that a rule names for everyone, and each user's own."""
    if (given := getattr(settings, rule)) is None:
        return None, None
    entries = read_rule(given, rule)
    if UserItems not in set(map(type, entries)):
        return entries, None
    tables, ids = ([one for one in entries if isinstance(one, UserItems) is kind] for kind in (True, False))
    if len(tables) > 1 or (ids and rule == "allow"):
        raise InputError(
            f"{rule} takes one table of users and items{', and no ids beside it' * (rule == 'allow')}"
        )
    return ids or None, tables[0]


def _by_request(rule: UserItems, requests: Requests, items: Ids) -> tuple[Exclusions, np.ndarray]:
    """Return each request's items under the rule, and whether the rule names its user."""
    rows = rule.users.encode(requests.users)
    offsets, entries = row_entries(rule.offsets, rows)
    return Exclusions(offsets, items.encode(rule.items.values).take(rule.codes[entries])), rows >= 0


def _marked(ids: list[Any], items: Ids) -> np.ndarray:
    marks = np.zeros(len(items) + 1, bool)
    marks[items.positions(ids)] = True
    return marks[:-1]


def _passing(
    allow: list[Any] | None, where: Any, items: Ids, catalogue: Catalogue, unavailable: np.ndarray | None
) -> np.ndarray:
    if allow is None and where is None and unavailable is None:
        return EVERYTHING
    allowed = np.ones(len(items), bool) if unavailable is None else ~unavailable
    if allow is not None:
        allowed &= _marked(allow, items)
    if where:
        allowed[: catalogue.size] &= matching(catalogue, where, [])
        allowed[catalogue.size :] = False
    return allowed

"""Solves for the bonuses that give some items, or each provider, a share of everyone's slots.

One bonus for all users spends the share where it costs least relevance. It is solved on a sample and then
frozen, so that one request gets the list that a batch would.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from contextvars import ContextVar, copy_context
from copy import copy
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from broaden._numeric.cache import Cache, frozen
from broaden.data.ids import Ids
from broaden.data.settings import Settings
from broaden.data.user_items import UserItems
from broaden.errors import InputError
from broaden.io.rules import id_list, read_rule
from broaden.pipeline.calibration import Calibration, provider_exposure
from broaden.pipeline.plan import Live, Plan, make_plan
from broaden.pipeline.requests import Requests
from broaden.pipeline.rules import Rules
from broaden.pipeline.run import kept_candidates, run_all
from broaden.pipeline.sampling import RULE_SAMPLE, SAMPLE, sample_order
from broaden.pipeline.select import Lists
from broaden.pipeline.sources import GivenScores, PredictorScores, Source
from broaden.predictors import Predictor
from broaden.reach.exposure import Exposure

_AIM, _TOLERANCE = 0.005, 0.002  # over the share, since it may land one point under it or two over
_UNDER, _OVER = 0.01, 0.02
_FIRST, _LARGEST = 1.0, 4096.0  # bonuses, in units of relevance
_NEAR, _FAR = 1.3, 4.0  # factors by which a bonus is moved, from a good guess and from none
_PAGES = 5  # that are solved for; later ones keep the bonuses of the last
_STEPS, _SWEEPS = 12, 4
_PILOT = 300  # users
_PART_STEP, _COUNT_STEP = 0.02, 0.2  # half of either, in the share or in the log of its items, is a drift
_FEW = 1000  # excluded items that are taken for one visitor's own, and leave the bonuses as they are
_MOST_SOLVED = 256

T = TypeVar("T")
Bonuses = tuple[float, ...]  # one for each share

_may_solve = ContextVar("may_solve", default=True)


class Unsolved(Exception):
    """Raised in place of solving, or of waiting for a solution, within `without_solving`."""


def without_solving(work: Callable[..., T], *arguments: Any) -> T:
    """Return `work(*arguments)`, or raise `Unsolved`, on a thread that must stay free for other requests."""
    context = copy_context()
    context.run(_may_solve.set, False)
    return context.run(work, *arguments)


class _Solution(NamedTuple):
    bonuses: Bonuses
    notes: list[str]
    shown: np.ndarray  # how many of the sample's lists hold each item
    supply: np.ndarray  # `_supply` when it was solved


class Solutions:
    """A model's bonuses for shares and providers, each solved once."""

    def __init__(
        self,
        calibration: Calibration,
        predictor: Predictor | None,
        found: Iterable[tuple[Hashable, Any]] = (),
    ) -> None:
        self.calibration, self.predictor, self.found = calibration, predictor, Cache[Any](_MOST_SOLVED)
        self._candidates = Cache[GivenScores](1)  # the sample's, which a turn of the dials leaves alone
        for key, solution in found:
            self.found.put(key, solution)

    def __reduce__(self) -> Any:
        return Solutions, (self.calibration, self.predictor, self.found.items())  # so Spark solves only once

    def with_shares(self, plan: Plan, live: Live) -> Plan:
        """Return the plan with each page's bonuses, solved again where stock or items have moved far."""
        items, pages = self.calibration.data.items, list[Bonuses]()
        shared, key = _shared(plan.settings, items)
        as_fitted = Live(exposure=live.exposure if shared.reach_by else None)
        gone = None if live.unavailable is None else live.unavailable[: len(items.aliases or ()) + len(items)]

        def solve(live: Live) -> _Solution:
            sampled = make_plan(self.calibration, replace(shared, page=len(pages) + 1), None, live)
            source, sample = self._sample(RULE_SAMPLE)
            if not pages:  # later pages need all the scores
                undialled = _shared(replace(shared, variety=0, reach=0), items)[1], sampled.depth
                make = partial(kept_candidates, source, sample, sampled)
                source = self._candidates.get(undialled if live is as_fitted else None, make)
            return _solve(source, sample, sampled, pages)

        for page in range(min(plan.settings.page, _PAGES) if plan.settings.after is None else _PAGES):
            found = self._solved((key, page), partial(solve, as_fitted))
            if (drift := np.rint(_supply(plan.rules, found.shown) - found.supply).astype(int)).any():
                stocked = as_fitted._replace(unavailable=gone, on_offer=live.on_offer)
                found = self._solved((key, page, drift.tobytes()), partial(solve, stocked))
            pages.append(found.bonuses)
        plan.rules.notes.extend(found.notes)
        return _with_bonuses(plan, pages)

    def of_providers(self, settings: Settings) -> Exposure:
        """Return the exposure bonuses that even out the labels of the column `reach_by`."""

        def solve() -> Exposure:
            source, requests = self._sample(SAMPLE)
            return provider_exposure(self.calibration, source, requests.histories, settings)

        providers = self.calibration.data.catalogue.groups(settings.reach_by)[1]
        return self._solved((frozen(providers.arrays), settings.n, settings.repeats), solve)

    def _sample(self, count: int) -> tuple[Source, Requests]:
        data, kept = self.calibration.data, self.calibration.sample.get()
        if kept is not None and kept.scores is not None:
            return GivenScores(kept.scores), Requests(kept.histories)
        if self.predictor is None or (kept is None and not len(data.users)):
            raise InputError(
                "this file keeps no sample of users, which shares and reach_by need; fit it again"
            )
        if kept is not None:
            return PredictorScores(self.predictor), Requests(kept.histories)
        codes = sample_order(data.users)[:count]
        return PredictorScores(self.predictor), Requests(data.histories.take(codes), data.users.take(codes))

    def _solved(self, key: Hashable, solve: Callable[[], T]) -> T:
        """Return a solution. Only calls that want the same one wait for each other."""
        if not _may_solve.get() and key not in self.found:
            raise Unsolved
        return self.found.get(key, solve)


def missed(rules: Rules, held: np.ndarray, slots: int, lists: int) -> Iterator[str]:
    """Yield a note on each share that the sample met, and a call's lists missed by more than chance."""
    for rule, count in zip(rules.shares, held, strict=True):
        name = f"the share {rule.condition!r}"
        chance = 2 * (rule.amount * (1 - rule.amount) / max(lists, 1)) ** 0.5
        if count < slots * (rule.amount - _UNDER - chance) and not any(name in note for note in rules.notes):
            yield f"{name} has {count / slots:.1%} of these lists' slots, not {rule.amount:.1%}"


def _with_bonuses(plan: Plan, pages: list[Bonuses]) -> Plan:
    rules = copy(plan.rules)
    members = [share.members for share in rules.shares]
    rules.share_bonuses = np.array(pages, np.float32) @ members if np.any(pages) else None
    return replace(plan, rules=rules)


def _supply(rules: Rules, shown: np.ndarray) -> np.ndarray:
    """Return, in steps, each share's part of the shown items that still pass, and its count of items."""
    known = min(len(shown), len(rules.items))
    left = shown[:known] * rules.passing[:known]
    parts = [left[rule.members[:known]].sum() / max(left.sum(), 1) for rule in rules.shares]
    counts = [np.count_nonzero(rule.members & rules.passing) for rule in rules.shares]
    return np.append(np.divide(parts, _PART_STEP), np.log1p(counts) / _COUNT_STEP)


def _solve(candidates: Source, sample: Requests, plan: Plan, earlier: list[Bonuses]) -> _Solution:
    """Return the least bonuses under which the sample's lists meet each share, after the `earlier` pages."""
    rules, everyone = plan.rules.shares, len(sample)
    shares, bonuses = np.array([rule.amount for rule in rules]), (0.0,) * len(rules)

    @lru_cache(2 * _STEPS)
    def lists(users: int, bonuses: Bonuses) -> Lists:
        source = (
            GivenScores(candidates.scores.span(0, users))
            if isinstance(candidates, GivenScores)
            else candidates
        )
        return run_all(source, sample.span(0, users), [_with_bonuses(plan, [*earlier, bonuses])])[0]

    def reached(users: int, bonuses: Bonuses) -> np.ndarray:
        found = lists(users, bonuses)
        return np.array([rule.held(found.listings).sum() for rule in rules]) / max(found.sizes.sum(), 1)

    if everyone > 3 * _PILOT:  # a few users get close at little cost, and closer once their error is known
        pilot = partial(reached, _PILOT)
        bonuses = _least_of_all(pilot, shares, bonuses)
        bonuses = _least_of_all(pilot, shares + pilot(bonuses) - reached(everyone, bonuses), bonuses)
    bonuses = _least_of_all(partial(reached, everyone), shares, bonuses)
    notes = [
        f"the share {rule.condition!r} comes to about {found:.1%} of the slots, not {rule.amount:.1%}"
        for rule, bonus, found in zip(rules, bonuses, reached(everyone, bonuses), strict=True)
        if found < rule.amount - _UNDER or (bonus and found > rule.amount + _OVER)
    ]
    shown = np.bincount(lists(everyone, bonuses).items.ravel() + 1, minlength=len(plan.items) + 1)[1:]
    return _Solution(bonuses, notes, shown, _supply(plan.rules, shown))


def _least_of_all(reached: Callable[[Bonuses], np.ndarray], shares: np.ndarray, start: Bonuses) -> Bonuses:
    """Return the least bonuses that meet the shares, solving for one at a time."""
    bonuses = list(start)

    def reached_by(which: int, bonus: float) -> float:
        return float(reached((*bonuses[:which], bonus, *bonuses[which + 1 :]))[which])

    for _ in range(_SWEEPS if len(shares) > 1 else 1):
        for which, share in reversed(list(enumerate(shares))):  # the first has the last word
            bonuses[which] = _least(partial(reached_by, which), share, bonuses[which])
    return tuple(bonuses)


def _least(reached: Callable[[float], float], share: float, bonus: float) -> float:
    """Return the bonus at which `reached`, which rises with it, is just over the share. Starts at `bonus`."""
    aim = min(share + _AIM, 1)
    if (bonus and abs(reached(bonus) - aim) <= 2 * _TOLERANCE) or (not bonus and reached(0) >= share):
        return bonus
    if bonus and reached(bonus) > aim and (lower := reached(bonus / _NEAR)) >= aim - _TOLERANCE:
        return bonus / _NEAR if lower <= aim + 2 * _TOLERANCE else _least(reached, share, 0.0)
    low, high, stride = bonus / _NEAR, bonus or _FIRST, _NEAR if bonus else _FAR
    while reached(high) < aim - _TOLERANCE:
        if high >= _LARGEST:
            return high
        low, high, stride = high, stride * high, min(stride**2, _FAR)
    for _ in range(_STEPS):
        if reached(high) <= aim + _TOLERANCE:
            break
        middle = low + (high - low) * min(
            max((aim - reached(low)) / (reached(high) - reached(low)), 0.1), 0.9
        )
        low, high = (middle, high) if reached(middle) < aim - _TOLERANCE else (low, middle)
    return high


def _shared(settings: Settings, items: Ids) -> tuple[Settings, Hashable]:
    """Return the settings without what is particular to one request, and a key that stands for them."""
    allow, exclude = (
        None if one is None else read_rule(one, "a rule") for one in (settings.allow, settings.exclude)
    )
    if exclude is not None and len(exclude) <= _FEW and UserItems not in map(type, exclude):
        exclude = None
    pins = [] if settings.pin is None else id_list(settings.pin, known=items)
    known = [pin for pin, code in zip(pins, items.positions(pins), strict=True) if code >= 0]
    shared = replace(
        settings,
        allow=allow,
        exclude=exclude,
        pin=known or None,
        after=None,
        page=1,
        fade=None,
        explain=False,
        titles=False,
    )
    parts = vars(shared) | {"allow": _contents(allow), "exclude": _contents(exclude)}
    return shared, frozen(parts, longest=np.inf) or object()  # what has no key matches nothing


def _contents(rule: list[Any] | None) -> list[Any] | None:
    """Return a rule's ids, with arrays in place of each table of users and items."""
    return rule and [
        (np.asarray(one.users.values), np.asarray(one.items.values), one.offsets, one.codes)
        if isinstance(one, UserItems)
        else one
        for one in rule
    ]

"""Plans a call: checks its settings, and prepares all that its blocks share."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from broaden import reach, variety
from broaden._numeric.lazy import Lazy
from broaden._numeric.pool import HEAD
from broaden._numeric.top_k import Top
from broaden.data.catalogue import Catalogue
from broaden.data.clock import HALF_LIVES
from broaden.data.dataset import Dataset
from broaden.data.ids import Ids
from broaden.data.reading import option
from broaden.data.settings import Settings
from broaden.errors import InputError, choose
from broaden.pipeline.calibration import POOL, Calibration, pool_depth, repeats_of
from broaden.pipeline.mask import Lately
from broaden.pipeline.relevance import Relevance
from broaden.pipeline.rules import Rules
from broaden.reach.exposure import Exposure
from broaden.reach.usage import Rescore, Usage
from broaden.variety.context import Context, Method
from broaden.variety.max_sum import family_distance


class Live(NamedTuple):
    """What has changed since the fit. The service lays it over a calibration, which stays as it is."""

    unavailable: np.ndarray | None = None  # bool: for each of the call's aliases, and then of its items
    exposure: Exposure | None = None
    on_offer: np.ndarray | None = None  # bool, in the same order: a dial may lift it, whatever its sales
    fallback: Top | None = None  # by the live trend
    now: float | None = None  # the time of the latest event


AS_FITTED = Live()


@dataclass(frozen=True, eq=False)
class Plan:
    """One call's settings, ready to run on any block of scores."""

    settings: Settings
    items: Ids  # they may go on past those that the calibration knows
    catalogue: Catalogue
    rules: Rules
    repeats: bool | None
    lately: Lately | None
    depth: int  # how many candidates a row keeps
    fallback: Top | None
    fallback_depth: int
    marks_fallback: bool
    relevance: Relevance
    reach: Rescore | None
    variety: Method | None
    context: Context  # for `variety`, but for a block's histories and pins

    @property
    def n(self) -> int:
        return self.context.n

    def going_on(self, after: Any) -> "Plan":
        """Return the plan for another feed. Only `run` reads `after`, so feeds can share a plan."""
        return self if after is None else replace(self, settings=replace(self.settings, after=after))


def make_plan(
    calibration: Calibration,
    settings: Settings,
    items: Ids | None = None,
    live: Live = AS_FITTED,
    *,
    calibrated_scores: bool = True,
) -> Plan:
    """Return the plan. `calibrated_scores` is False for scores of another kind than were sampled."""
    data, own_scores = calibration.data, calibration.own_scores
    items = data.items if items is None else items
    method = choose("method", settings.method, variety.METHODS)
    rescorer = choose("reach_method", settings.reach_method, reach.METHODS)
    if settings.titles and data.catalogue.title_column is None:
        remedy = f"give one with {option('items')}, or name its column with {option('title_column')}"
        raise InputError(f"titles needs an item table, or a log, with a column of titles; {remedy}")
    rules = Rules(settings, data, items, live.unavailable, live.on_offer)
    n, dialled = min(int(settings.n), len(items)), settings.varies or settings.reaches
    chooses, limits, spread = dialled or rules.chooses, rules.limits, 1.0
    shortlist = method.shortlist(settings, n) if settings.varies else None
    depth = _depth(settings, method, shortlist, own_scores, n, len(items)) if chooses else n
    if settings.varies and method.needs:
        if calibration.similarity.is_blank:
            raise InputError("variety needs to know which items are alike: give a history, items or vectors")
        getattr(calibration.similarity, method.needs)  # computed now, or each block's thread would
        spread = calibration.similarity_spread.get() if method.needs == "space" else spread
    distance = family_distance(settings.variety) if method.spaces_families and settings.weight is None else 1
    if distance > 1 and (families := calibration.similarity.families).width:
        limits = limits.adding(rules.by_listing(families), distance=distance)
    unit = None  # the dials read each list's scores in their own way; rules and the papers' parameters do not
    if not (settings.variety or settings.reach) or (settings.varies and method.is_linear(settings)):
        unit = calibration.score_spread.get() if chooses and own_scores and calibrated_scores else 0.0
    learned = calibration.learned if dialled and calibrated_scores else None
    exposure = calibration.exposure if live.exposure is None else Lazy.of(live.exposure)
    usage = Usage(data, calibration.popularity, exposure, rules.off_sale)
    falls_back = own_scores and settings.fallback and settings.min_score is None
    return Plan(
        settings=settings,
        items=items,
        catalogue=data.catalogue,
        rules=rules,
        repeats=repeats_of(settings.repeats, own_scores),
        lately=_lately(data, live.now) if settings.repeats and own_scores else None,
        depth=depth,
        fallback=(live.fallback or calibration.fallback) if falls_back else None,
        fallback_depth=min(depth, max(POOL, 5 * n, int(settings.bound or 0))),
        marks_fallback=own_scores,
        relevance=Relevance(
            unit,
            learned,
            calibration.popularity,
            len(data.items),
            rules.off_sale,
            n,
        ),
        reach=rescorer(usage, settings) if settings.reaches else None,
        variety=method if settings.varies else None,
        context=Context(n, settings, calibration.similarity, spread, limits, None, shortlist),
    )


def _lately(data: Dataset, now: float | None) -> Lately | None:
    """Return the trend's shortest half-life up to `now`. With no live events, only what follows the log."""
    if (trend := data.trend) is None or data.feedback.scale:  # a rating does not use anything up
        return None
    span = HALF_LIVES[0] * trend.clock.horizon
    return Lately(trend.now if now is None else now - span, span)


def _depth(
    settings: Settings, method: Method, shortlist: int | None, own_scores: bool, n: int, n_items: int
) -> int:
    """Return how many candidates a row keeps, where a dial or a rule chooses among them."""
    if not settings.reaches and (shortlist or not settings.varies):  # rules fetch what else they need
        usual = (shortlist or max(HEAD, 5 * n)) + len(settings.fade or ())
    elif (settings.varies and method.whole_catalogue) or settings.rank_threshold is not None:
        usual = n_items
    else:
        usual = max(pool_depth(own_scores), 5 * n)
    return min(max(int(settings.pool or usual), int(settings.bound or 0), n), n_items)


def reads_histories(calibration: Calibration, settings: Settings) -> bool:
    """Tell whether re-ranking outside scores needs the users' histories."""
    method = variety.METHODS.get(settings.method) if settings.varies else None
    asked = settings.explain or settings.repeats is not None or settings.reach > 0
    return bool(calibration.learned or asked or (method and method.reads_histories))

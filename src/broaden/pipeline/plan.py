"""Plans a call: checks its settings, and prepares all that its blocks share."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from broaden import reach, variety
from broaden._numeric.lazy import Lazy
from broaden._numeric.pool import HEAD
from broaden._numeric.top_k import Top
from broaden.data.catalogue import Catalogue
from broaden.data.ids import Ids
from broaden.data.settings import Settings
from broaden.errors import InputError, choose
from broaden.pipeline.calibration import POOL, Calibration, pool_depth, repeats_of, shortlist_for
from broaden.pipeline.relevance import Relevance
from broaden.pipeline.rules import Rules
from broaden.pipeline.suitability import Suitability
from broaden.reach.exposure import Exposure
from broaden.reach.usage import Rescore, Usage, unchanged
from broaden.similarity.items import ItemSimilarity
from broaden.similarity.space import Space
from broaden.variety.context import Context, Method


class Live(NamedTuple):
    """What has changed since the fit. The service lays it over a calibration, which stays as it is."""

    unavailable: np.ndarray | None = None  # bool: for each of the call's aliases, and then of its items
    exposure: Exposure | None = None
    on_offer: np.ndarray | None = None  # bool, in the same order: a dial may lift it, whatever its sales
    fallback: Top | None = None  # by the live trend


AS_FITTED = Live()


@dataclass(frozen=True, eq=False)
class Plan:
    """One call's settings, ready to run on any block of scores."""

    settings: Settings
    items: Ids  # they may go on past those that the calibration knows
    catalogue: Catalogue
    rules: Rules
    repeats: bool | None
    depth: int  # how many candidates a row keeps
    fallback: Top | None
    fallback_depth: int
    marks_fallback: bool
    relevance: Relevance
    match: Suitability | None  # added to relevance for `reach`
    reach: Rescore | None
    variety: Method | None
    shortlist: int | None  # how many candidates `variety` may lift; None for all
    suitability: Suitability | None  # added to relevance for `variety`
    context: Context  # for `variety`, but for a block's histories and pins
    comparable: np.ndarray | None  # which items `variety` can compare; None where it can compare all

    @property
    def n(self) -> int:
        return self.context.n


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
        raise InputError("titles needs an item table, or a log, with a column of titles")
    rules = Rules(settings, data, items, live.unavailable, live.on_offer)
    n, dialled = min(int(settings.n), len(items)), settings.varies or settings.reaches
    compares, chooses = settings.varies and method.needs == "space", dialled or rules.chooses
    on_the_dial = compares and settings.weight is None
    shortlist = max(int(settings.pool or shortlist_for(n)), settings.bound or 0, n) if on_the_dial else None
    depth = _depth(settings, method, shortlist, own_scores, n, len(items)) if chooses else n
    comparable = _comparable(calibration.similarity, method, len(items)) if settings.varies else None
    similarity_mean, similarity_spread = calibration.similarity_scale.get() if compares else (0.0, 1.0)
    spread = calibration.score_spread.get() if chooses and calibrated_scores else 0.0
    profile = calibration.rank_profile.get() if chooses else None
    learned = calibration.learned if dialled and spread else None
    exposure = calibration.exposure if live.exposure is None else Lazy.of(live.exposure)
    matched = _matches(settings) and calibration.similarity.tastes is not None
    usage = Usage(data, calibration.popularity, exposure, calibration.variety_shift, matched)
    rescore, match, suitability = rescorer(usage, settings) if settings.reaches else None, None, None
    if matched and rescore is not unchanged and (tastes := calibration.similarity.tastes):
        match = Suitability.for_reach(tastes, settings.reach)
    if on_the_dial and method.follows_taste and (tastes := calibration.similarity.tastes):
        bias = calibration.popularity_bias.get() if calibrated_scores else 0.0
        suitability = Suitability.for_variety(tastes, settings.variety, bias, match)
    falls_back = own_scores and settings.fallback and settings.min_score is None
    return Plan(
        settings=settings,
        items=items,
        catalogue=data.catalogue,
        rules=rules,
        repeats=repeats_of(settings.repeats, own_scores),
        depth=depth,
        fallback=(live.fallback or calibration.fallback) if falls_back else None,
        fallback_depth=min(depth, max(POOL, 5 * n, int(settings.bound or 0))),
        marks_fallback=own_scores,
        relevance=Relevance(
            spread, profile, learned, calibration.popularity, len(data.items), rules.off_sale, n
        ),
        match=match,
        reach=rescore,
        variety=method if settings.varies else None,
        shortlist=shortlist,
        suitability=suitability,
        context=Context(
            n, settings, calibration.similarity, similarity_mean, similarity_spread, rules.limits, None
        ),
        comparable=comparable,
    )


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
    asked = settings.explain or settings.repeats is not None or _matches(settings)
    return bool(calibration.learned or asked or (method and (method.reads_histories or method.follows_taste)))


def _matches(settings: Settings) -> bool:
    """Tell whether reach evens out items, and so matches them to users' tastes."""
    return settings.reach > 0 and settings.reach_method == "exposure" and settings.reach_by is None


def _comparable(similarity: ItemSimilarity, method: Method, n_items: int) -> np.ndarray | None:
    """Return `Plan.comparable`, having computed what the method reads before the blocks' threads would."""
    if not method.needs:
        return None
    if similarity.is_blank:
        raise InputError("variety needs to know which items are alike: give a history, items or vectors")
    needed = getattr(similarity, method.needs)
    if method.follows_taste:
        _ = similarity.families
    if isinstance(needed, Space) and (n_items > len(similarity.data.items) or not needed.known[:-1].all()):
        return needed.known
    return None

"""One served file, and the live state laid over it. Swapping the file, or its items, is one assignment."""

import os
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from copy import copy
from functools import partial
from itertools import chain, groupby
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import orjson

from broaden import modelfile
from broaden._numeric.cache import Cache, frozen
from broaden._numeric.lazy import Lazy
from broaden._numeric.sparse import Sparse
from broaden._numeric.top_k import Top, discounts
from broaden.data.changes import Changes, changes_of, skipping
from broaden.data.ids import Ids
from broaden.data.trend import Trend
from broaden.errors import InputError
from broaden.pipeline.calibration import fallback_of
from broaden.pipeline.fitted import Fitted
from broaden.pipeline.live_catalogue import Build, LiveCatalogue
from broaden.pipeline.plan import AS_FITTED, Live, Plan
from broaden.pipeline.sources import PredictorScores, Source
from broaden.predictors.content_fill import ContentFill
from broaden.reach.exposure import Exposure
from broaden.service.example import example
from broaden.service.labels import Labels
from broaden.service.measures import changed_judge, judge_of, list_figures
from broaden.service.messages import MAX_N
from broaden.service.stock import StockMarks
from broaden.service.telemetry import shared_marks
from broaden.service.trend import LiveTrend
from broaden.service.visitors import Visitors
from broaden.store.items import item_changes, stock_changes
from broaden.store.store import Store

_MAX_PLANS = 64
_MIN_TRAFFIC = 1000  # lists; fewer would move the bonuses by noise
_MAX_TRAFFIC = 100_000  # lists read at once


def file_stamp(path: str) -> tuple[int, ...] | None:
    """Return a value that changes whenever the file does."""
    try:
        found = os.stat(path)  # noqa: PTH116
    except OSError:
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


class _Trending(NamedTuple):
    """What follows from the events since the fit."""

    items: Ids  # the catalogue's, and then those that only events have named
    scores: Source
    fallback: Top
    selling: np.ndarray  # bool, as `Live.on_offer`
    time: float


class Deployment:
    def __init__(self, path: str, store: Store, fade_after: int, clock: Callable[[], float]) -> None:
        self.path, self.stamp, self.loaded = path, file_stamp(path), time.time()
        self.written = self.stamp[2] / 1e9 if self.stamp else self.loaded
        self.fitted = modelfile.read(path)
        self.data, self._store = self.fitted.data, store
        self.labels = Labels(self.fitted.calibration.similarity)
        self.catalogue, self._fade_after = LiveCatalogue.of(self.fitted), fade_after
        self.judge = judge_of(self.fitted.calibration.similarity, self.catalogue.build.content)
        self._fitted_labels = self.labels
        self._put: dict[str, frozenset[str] | None] = {}  # the names of each put item's fields
        self.visitors = Visitors(self.data, store, fade_after)
        self.shown = shared_marks(self.stamp, len(self.data.items))
        self.example = Lazy(partial(example, self.fitted))
        self.stock = StockMarks.of(self.data.items, {})
        self.revision = self._items_revision = 0  # of the stock, and of the items
        self._exposure: Exposure | None = None
        trend = self.data.trend if self.is_model and not self.data.is_ordered else None
        self._trend = LiveTrend(self.data, trend, store, clock) if trend else None
        self._trending: _Trending | None = None
        self._plans = Cache[tuple[Source, Plan]](_MAX_PLANS)
        self._traffic: dict[float, np.ndarray] = {}  # by reach; the newest items may be missing
        self._traffic_lists, self._traffic_until = 0, 0.0

    @property
    def is_model(self) -> bool:
        return self.fitted.predictor is not None

    @property
    def model(self) -> Fitted:
        if not self.is_model:
            raise InputError("this service has only a re-ranker; use POST /v1/rerank, or serve a model")
        return self.fitted

    def measures(self, lists: list[np.ndarray]) -> list[dict[str, float | None]]:
        return list_figures(self.judge, self.catalogue.build.similarity.space, lists)

    def live(self, items: Ids | None = None) -> Live:
        """Return the stock and exposure as they are now. `items` may go on past our own."""
        if not (stock := self.stock).available:
            return AS_FITTED if self._exposure is None else Live(exposure=self._exposure)
        unavailable, on_offer = stock.masks(items or self.data.items)
        return Live(unavailable, self._exposure, on_offer)

    def plan(self, options: dict[str, Any], fades: dict[str, float] | None = None) -> tuple[Source, Plan]:
        """Return the scores and plan for a recommendation. Without a user's `fades`, they are kept."""
        if fades:
            return self._new_plan(options | {"fade": fades})
        # The cache is read first, so that a plan made from old stock goes with the old plans.
        key = frozen(options | {"after": (after := options.get("after")) is None})
        source, plan = self._plans.get(key, lambda: self._new_plan(options))
        return source, plan.going_on(after)

    def _new_plan(self, options: dict[str, Any]) -> tuple[Source, Plan]:
        model, settings = self.model, self.model.settings(options)
        if (now := self._trending) is None:
            return PredictorScores(model.own_predictor), model.plan(settings, self.live())
        live = self.live(now.items)
        on_offer = now.selling if live.on_offer is None else now.selling | live.on_offer
        return now.scores, model.plan(
            settings, live._replace(on_offer=on_offer, fallback=now.fallback, now=now.time), now.items
        )

    def caught_up(self, revision: int) -> "Deployment":
        """Return the deployment with the store's items and stock, as of `revision`. One thread at a time.

        New items renumber what follows them, so they make a new deployment, and requests finish on the old.
        """
        if revision <= self.revision:
            return self
        changes, last = item_changes(self._store, self._items_revision)
        served = self._with_items(changes, last) if changes else self
        if stock := stock_changes(self._store, self.revision):
            served.stock = served.stock.changed(stock)
            served._plans = Cache(_MAX_PLANS)
        served.revision = revision
        return served

    def _with_items(self, puts: dict[str, Any], revision: int) -> "Deployment":
        original, labels, catalogue = self.catalogue.original.data, self.labels, self.catalogue
        # Start again from the file if fields were dropped, or another worker gave a column another type.
        misfits = [item for item, fields in puts.items() if not _adds_to(self._put.get(item, ()), fields)]
        if not misfits:
            changes = changes_of(puts, original)
            catalogue = catalogue.changed(changes, lambda item, _: misfits.append(item))
        if misfits:
            (puts, revision), labels = item_changes(self._store), self._fitted_labels
            with skipping() as skip:
                catalogue = self.catalogue.changed(changes := changes_of(puts, original), skip, anew=True)
        new, kept = self._with_catalogue(catalogue, labels, changes), original if misfits else self.data
        new._put = self._put | {item: None if own is None else frozenset(own) for item, own in puts.items()}
        new._items_revision, items = revision, new.data.items
        new._traffic = {reach: counts[: len(kept.items)] for reach, counts in self._traffic.items()}
        if items is not self.data.items:
            new.visitors = Visitors(new.data, self._store, self._fade_after)
            new.stock = StockMarks.of(items, self.stock.available)
            if self._exposure is not None:
                new._exposure = new.fitted.calibration.exposure.get().refreshed(new._traffic)
        new.follow_trend()
        return new

    def with_build(self, build: Build) -> "Deployment":
        """Return the deployment with a later build's scores and similarities. One thread at a time."""
        if build.edition <= self.catalogue.build.edition:
            return self
        new = self._with_catalogue(self.catalogue.assembled(self.data, build), self.labels, {})
        new.follow_trend()
        return new

    def _with_catalogue(self, catalogue: LiveCatalogue, labels: Labels, changes: Changes) -> "Deployment":
        new, similarity = copy(self), catalogue.fitted.calibration.similarity
        new.catalogue, new.fitted, new.data = catalogue, catalogue.fitted, similarity.data
        new.labels = labels.changed(similarity, np.unique(new.data.items.positions(changes)))
        if catalogue.build is not self.catalogue.build:
            new.judge = changed_judge(self.judge, catalogue.build.similarity.data, catalogue.build.content)
        new._trending, new._plans = None, Cache(_MAX_PLANS)
        return new

    def follow_trend(self, spare: bool = False) -> None:
        """Catch up with the store's events. With `spare`, only if there is time for it."""
        if self._trend:
            self._trend.update(self._publish, spare=spare)

    def _publish(self, items: Ids, trend: Trend | None) -> None:
        known = len(self.catalogue.original.data.items)
        if len(self.data.items) > known or self.data.items.aliases:
            brought = items.plain(np.arange(known, len(items)))  # by events; some may have been put since
            items = self.data.items.extended(brought) if brought else self.data.items
            trend = trend and trend.renumbered(items.positions(brought), len(items))
        trending = self._following(items, trend) if trend else None
        self.visitors.follow(items)
        self._trending, self._plans = trending, Cache(_MAX_PLANS)

    def _following(self, items: Ids, trend: Trend) -> _Trending:
        data, fitted = self.data, self.fitted.own_predictor
        predictor = fitted.following(trend)
        if predictor is fitted and len(items) > len(data.items):  # it leaves them to the fallback
            predictor = ContentFill(fitted, Sparse.empty(len(data.items))).following(trend)
        if len(data.users):  # its tables are built now, and not within a request
            predictor.score(data.histories.span(0, 1).among(len(items)))
        assert data.trend is not None
        selling = trend.counts[: len(data.items), -1] > data.trend.counts[:, -1]
        selling = np.append(np.zeros(len(data.items.aliases or ()), bool), selling)  # events name no variant
        return _Trending(items, PredictorScores(predictor), fallback_of(data, trend), selling, trend.now)

    def refresh_exposure(self, until: float) -> None:
        """Average what was shown in the periods before `until` into the bonuses."""
        if until <= self._traffic_until:
            return
        lists, shown = _showings_by_reach(self._store.exposures(self._traffic_until, until, _MAX_TRAFFIC))
        traffic = dict(self._traffic)  # a copy of the deployment may share the old one
        for reach, counts in shown.items():
            codes, before = self.data.items.positions(counts), traffic.get(reach, ())
            traffic[reach] = np.bincount(codes + 1, list(counts.values()), len(self.data.items) + 1)[1:]
            traffic[reach][: len(before)] += before
        self._traffic, self._traffic_lists, self._traffic_until = traffic, self._traffic_lists + lists, until
        if lists and self._traffic_lists >= _MIN_TRAFFIC:
            self._exposure = self.fitted.calibration.exposure.get().refreshed(traffic)
            self._plans = Cache(_MAX_PLANS)


def _showings_by_reach(chunks: Iterable[Sequence[Any]]) -> tuple[int, dict[float, Any]]:
    """Count the lists, and each item's showings weighted by place. It counts once for a user and period."""
    lists, weights, shown = 0, discounts(MAX_N).tolist(), defaultdict[float, Any](Counter)
    for _, own in groupby(chain.from_iterable(chunks), itemgetter(0, 1)):
        firsts: dict[Any, tuple[float, float]] = {}
        for _, _, reach, items in own:
            lists, rounded = lists + 1, round(reach, 2)
            for item, weight in zip(orjson.loads(items), weights, strict=False):
                firsts.setdefault(item, (rounded, weight))
        for item, (reach, weight) in firsts.items():
            shown[reach][item] += weight
    return lists, shown


def _adds_to(names: Collection[str] | None, fields: dict[str, Any] | None) -> bool:
    """Tell whether an item's stored fields can be laid over those of these names. None stands for dropped."""
    return names is not None and fields is not None and fields.keys() >= set(names)

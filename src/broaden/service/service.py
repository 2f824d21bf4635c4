"""What each route does, with nothing of HTTP. Any thread may call any public method."""

import random
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from operator import countOf
from typing import Any

import numpy as np
from pydantic import ValidationError

from broaden import variety
from broaden._numeric.progress import notes
from broaden.data.histories import Histories
from broaden.errors import BroadenError, InputError, ModelFileError
from broaden.pipeline.shares import Unsolved
from broaden.service import drift, items, lists
from broaden.service.deployment import Deployment, file_stamp
from broaden.service.example import some_users
from broaden.service.impressions import INTERVAL, ImpressionWriter
from broaden.service.lists import Answer, Json, dials_of
from broaden.service.messages import (
    Availability,
    DialsRequest,
    Event,
    ListRequest,
    PersonalRequest,
    RerankRequest,
    ShelvesRequest,
    SimilarRequest,
    Viewer,
    event_row,
)
from broaden.service.middleware import fault_of
from broaden.service.options import Options
from broaden.service.telemetry import GaugeValue, Telemetry
from broaden.service.visitors import MEMORY, Visitor
from broaden.service.warming import warm
from broaden.store import open_store
from broaden.store.experiments import LiveExperiment, run_experiment
from broaden.store.items import forget_item, put_items
from broaden.store.schema import DIALS
from broaden.store.store import State

_MOVES_A_DIAL = {*DIALS, "cluster_cap", "bound", "weight", "rank_threshold", "key"}
_LIKINGS_SHOWN = 12
_EVENTS_SHOWN = 5
_DAY = 86400


class Service:
    def __init__(self, options: Options, clock: Callable[[], float] = time.time) -> None:
        self.options, self._clock, self.telemetry = options, clock, Telemetry()
        self.store = open_store(options.events, write=True)
        self._swap_lock, self._change_lock, self._put_lock = (threading.Lock() for _ in range(3))
        self._pruned = 0.0  # the period in which that was last done
        self.stopping = threading.Event()  # cuts warming and pruning short
        self._unanswered: dict[int, int] = {}  # the revision of a put that is under way, and the one before
        self._stamps: dict[str, Any] = {}
        try:
            # The first is for recommendations and the last for re-ranking; they may be one.
            self.deployments = [self._load(path) for path in (options.model, options.reranker) if path]
        except BaseException:
            self.store.close()
            raise
        self.impressions = ImpressionWriter(self.store, self.telemetry)
        self.experiment: LiveExperiment | None = None
        # The same for every arm, or they would keep different kinds of request.
        self._tested = _MOVES_A_DIAL.union(*(arm.settings for arm in options.arms))

    def _load(self, path: str) -> Deployment:
        self._stamps[path] = file_stamp(path)
        deployment = Deployment(path, self.store, self.options.fade_after, self._clock)
        self.options = self.options.for_items(deployment.data.items)
        for arm in self.options.arms:
            try:
                deployment.fitted.planned(ListRequest(**arm.settings).options)
            except (InputError, ValidationError) as error:
                raise InputError(f"arm {arm.name!r}: {fault_of(error)}") from None
        return deployment

    def join_experiment(self) -> None:
        """Record the arms. It waits for the port, so that a service which cannot start ends no experiment."""
        self.experiment = run_experiment(self.store, self.options.arms, self._clock())
        self.impressions.experiment = self.experiment.number if self.experiment else None

    def warm(self) -> None:
        for place, deployment in enumerate(self.deployments):
            self._serve(place, deployment)

    def _serve(self, place: int, new: Deployment) -> None:
        """Lay the store's items, traffic and events over a newly loaded file, warm it, and serve it."""
        new = new.caught_up(self.store.state(None).stock_revision)
        new = new.with_build(new.catalogue.latest_build())
        warm(new, self.stopping)
        new.refresh_exposure(self._written_until())
        new.follow_trend()
        with self._change_lock:
            self.deployments[place] = new

    def close(self) -> None:
        with self.store:
            self.impressions.flush()

    def _period(self, now: float) -> float:
        return now // self.options.period * self.options.period

    def _written_until(self) -> float:
        """Return the end of the last period whose impressions every worker has written."""
        return self._period(self._clock() - 3 * INTERVAL)

    def _current(self, place: int = 0, state: State | None = None) -> Deployment:
        """A deployment, with the items and stock that any worker had stored when `state` was read."""
        revision = (state or self.store.state(None)).stock_revision
        # No list waits for a put whose sender has not yet had the reply.
        return self._caught_up(place, self._unanswered.get(revision, revision))

    def _caught_up(self, place: int, revision: int) -> Deployment:
        if revision > self.deployments[place].revision:
            with self._change_lock:
                self.deployments[place] = self.deployments[place].caught_up(revision)
        return self.deployments[place]

    def follow_items(self) -> list[Deployment]:
        """Catch up with the store's items and stock."""
        revision = self.store.state(None).stock_revision
        return [self._caught_up(place, revision) for place in range(len(self.deployments))]

    def rebuild(self) -> None:
        """Bring scores and similarities up to date with the content of the store's items."""
        for place, old in enumerate(self.follow_items()):
            build = old.catalogue.latest_build()  # requests and puts go on meanwhile
            with self._change_lock:
                if self.deployments[place].catalogue.original is old.catalogue.original:
                    self.deployments[place] = self.deployments[place].with_build(build)

    def _dials(self, user: str | None, saved: Json | None, options: Json) -> tuple[Json, str | None]:
        """Return the options over the saved dials or else the arm's settings, and the list's arm."""
        if saved or user is None or self.experiment is None:
            return (saved or {}) | options, None
        arm = self.experiment.arm_of(user)
        return arm.settings | options, arm.name if self._tested.isdisjoint(options) else None

    def recommend(self, requests: list[PersonalRequest]) -> list[Json | InputError | Unsolved]:
        """For each request, its reply or the error that refuses it."""
        states = self.store.states([asked.user for asked in requests])
        deployment, calls, accepted = self._current(0, states[0]), [], []
        replies: list[Any] = [None] * len(requests)
        for place, (asked, state) in enumerate(zip(requests, states, strict=True)):
            visitor = self._visitor(deployment, asked.user, state)
            try:
                options, arm = self._dials(asked.user, state.dials, asked.options)
                calls.append(lists.planned(deployment, asked, options, visitor))
                accepted.append((place, visitor, arm))
            except (InputError, Unsolved) as error:
                replies[place] = error
        for (place, visitor, arm), answer in zip(accepted, lists.recommend(deployment, calls), strict=True):
            replies[place] = self._logged(deployment, requests[place], visitor, arm, answer)
        return replies

    def recommend_one(self, asked: PersonalRequest) -> Json:
        (reply,) = self.recommend([asked])
        if isinstance(reply, Exception):
            raise reply
        return reply

    def rerank(self, asked: RerankRequest) -> Json:
        deployment, visitor, state = self._visit(asked.user, -1)
        options, arm = self._dials(asked.user, state.dials, asked.options)
        return self._logged(
            deployment, asked, visitor, arm, lists.rerank(deployment, asked, options, visitor)
        )

    def _visit(self, user: str | None, place: int = 0) -> tuple[Deployment, Visitor, State]:
        """Return a deployment and a user's live state, both as of one reading of the store."""
        deployment = self._current(place, state := self.store.state(user))
        return deployment, self._visitor(deployment, user, state), state

    def _visitor(self, deployment: Deployment, user: str | None, state: State) -> Visitor:
        return deployment.visitors.get(user, state.revision, self._period(self._clock()))

    def _logged(
        self,
        deployment: Deployment,
        asked: Viewer,
        visitor: Visitor,
        arm: str | None,
        answer: Answer,
    ) -> Json:
        answer.reply["arm"] = arm
        answer.reply["request_id"] = f"{random.getrandbits(96):024x}" if asked.log else None
        if asked.log:
            self.impressions.add(deployment, answer, asked, visitor, self._clock())
        return answer.reply

    def is_item(self, item: str) -> bool:
        return not self._unknown([item])

    def item_columns(self) -> list[str]:
        return [name for one in self.deployments for name in one.data.catalogue.table.column_names]

    def similar(self, asked: SimilarRequest) -> Json:
        deployment, visitor, _ = self._visit(asked.user)
        answer = lists.similar(deployment, asked.item, asked, asked.options, visitor)
        return self._logged(deployment, asked, visitor, None, answer) if asked.log else answer.reply

    def shelves(self, asked: ShelvesRequest) -> Json:
        """Make each shelf after those before it. None is logged unless all can be made."""
        if len({shelf.name for shelf in asked.shelves}) < len(asked.shelves):
            raise InputError("each shelf needs a name of its own")
        deployment, visitor, state = self._visit(asked.user)
        shown, made = list(asked.after or ()), []
        for shelf in asked.shelves:
            options, arm = shelf.options | {"after": [*shown, *(shelf.after or ())] or None}, None
            try:
                if shelf.item is None:
                    options, arm = self._dials(asked.user, state.dials, options)
                    (answer,) = lists.recommend(
                        deployment, [lists.planned(deployment, asked, options, visitor)]
                    )
                else:
                    answer = lists.similar(deployment, shelf.item, asked, options, visitor)
            except InputError as error:
                raise type(error)(f"shelf {shelf.name!r}: {error}") from None
            answer.reply["name"] = shelf.name
            shown += [row["item"] for row in answer.reply["items"]]
            made.append((arm, answer))
        return {"shelves": [self._logged(deployment, asked, visitor, *one) for one in made]}

    def search(self, query: str, n: int, user: str | None) -> Json:
        deployment, visitor, _ = self._visit(user)
        rows = deployment.labels.named(codes := deployment.labels.search(query, n))
        liked = np.isin(codes, visitor.history.liked().columns)
        return {"items": [row | {"liked": True} if liked[k] else row for k, row in enumerate(rows)]}

    def add_events(self, events: list[Event]) -> Json:
        """Store all the events, or none."""
        data, now = self.deployments[0].data, self._clock()
        rows = [event_row(data.feedback, event, place, now) for place, event in enumerate(events)]
        accepted = self.store.add_events(rows)
        self.telemetry.events.inc(accepted)
        self._nudge_trend()
        if unknown := self._unknown([event.item for event in events]):
            with suppress(BroadenError):  # the events are stored, whatever happens here
                self._current()  # another worker may have been given these items
            unknown = self._unknown(unknown)
        return {"accepted": accepted, "duplicates": len(rows) - accepted, "unknown_items": unknown}

    def _nudge_trend(self) -> None:
        with suppress(BroadenError):  # the change is stored, and the periodic update will say what is wrong
            self.deployments[0].follow_trend(spare=True)

    def undo(self, user: str, event_id: str) -> Json:
        gone, absorbed = self.store.delete_event(user, event_id), self.deployments[0].data.absorbed
        self._nudge_trend()
        return {"events": len(gone), "in_model": any(self.store.covers(absorbed, row) for row in gone)}

    def _unknown(self, items: list[str]) -> list[str]:
        codes = self.deployments[0].data.items.positions(items)
        return list(dict.fromkeys(items[place] for place in np.flatnonzero(codes < 0)))

    def set_availability(self, change: Availability) -> Json:
        for name in change.model_extra or ():  # ignoring a `store` would take the item out of every store
            raise InputError(
                f"availability holds for every list, so it takes no {name[:60]!r}; "
                "for stock by place, put a column of labels and ask with `where`"
            )
        for item in set(change.available) & set(change.unavailable):
            raise InputError(f"item {item!r} cannot be both available and unavailable")
        stock = dict.fromkeys(change.available, True) | dict.fromkeys(change.unavailable, False)
        put_items(self.store, {}, stock)
        self.follow_items()
        return {
            "unavailable": countOf(self.deployments[0].stock.available.values(), False),
            "unknown_items": self._unknown(list(stock)),
        }

    def put_items(self, batch: list[items.Item]) -> Json:
        """Store all the items, or none if any served file could not take them."""
        with self._put_lock:
            deployments = self.follow_items()
            changes, available = items.fields_and_stock(batch)
            replies = [items.tried(changes, one.catalogue) for one in deployments]
            try:
                put_items(self.store, changes, available, self._unanswered.update)
                self.follow_items()
            finally:
                self._unanswered.clear()
        return replies[0]

    def forget_item(self, item: str) -> Json:
        """Drop what was put for an item, so that the item table speaks for it again."""
        dropped = forget_item(self.store, item)
        self.follow_items()
        return {"dropped": dropped, "in_model": not self._unknown([item])}

    def profile(self, user: str) -> Json:
        deployment, visitor, state = self._visit(user)
        options, arm = self._dials(user, state.dials, {})
        return {
            "user": user,
            "in_model": self._in_model(user),
            "arm": arm,
            "saved": state.dials,
            "dials": dials_of(deployment.fitted.settings(options)),
            "seen": len(visitor.history.items),
            "liked": deployment.labels.named(
                _latest_likings(visitor.history.among(len(deployment.data.items)))
            ),
            "events": self._named_events(deployment, user) if state.revision else [],
        }

    def _named_events(self, deployment: Deployment, user: str) -> list[Json]:
        rows = self.store.named_events(user, _EVENTS_SHOWN)
        codes = deployment.data.items.positions([row.item_id for row in rows]).tolist()
        return [
            {"id": event_id, "event": event, "rating": rating}
            | (deployment.labels.named([code])[0] if code >= 0 else {"item": item})
            for (event_id, item, event, rating), code in zip(rows, codes, strict=True)
        ]

    def _in_model(self, user: str) -> bool:
        return any(deployment.data.users.positions([user])[0] >= 0 for deployment in self.deployments)

    def save_dials(self, user: str, dials: DialsRequest) -> Json:
        saved = dials.model_dump(include=set(DIALS), exclude_none=True)
        self.deployments[0].fitted.planned(saved)  # refuses an unknown method
        self.store.save_dials(user, saved)
        return self.profile(user)

    def delete_user(self, user: str) -> Json:
        if self.options.workers > 1 or not self.store.is_file:
            time.sleep(3 * INTERVAL)  # other workers may hold impressions of theirs
        self.impressions.flush()
        gone = self.store.delete_user(user)
        for deployment in self.deployments:
            deployment.visitors.forget(user)
        return gone | {"in_model": self._in_model(user)}

    def about(self) -> Json:
        deployment = self._current()
        users = deployment.data.users
        return {
            "predictor": deployment.catalogue.original.own_predictor.name if deployment.is_model else None,
            "users": len(users),
            "items": len(deployment.data.items),
            "loaded": deployment.loaded,
            "methods": list(variety.METHODS),
            "grouped_by": deployment.labels.grouped_by,
            "some_users": users.texts(some_users(deployment.fitted)),
            "temporary": self.options.temporary,
        }

    def example(self) -> Json:
        deployment = self.deployments[0]
        return deployment.example.get() | {"default": dials_of(deployment.model.settings({}))}

    def metrics(self) -> bytes:
        deployment = self.deployments[0]
        coverage = GaugeValue("coverage", np.count_nonzero(deployment.shown) / max(len(deployment.shown), 1))
        return self.telemetry.text([coverage, *drift.readings(deployment, self.store, self._clock())])

    def swap(self, again: bool = False) -> None:
        """Load files that have changed. One that was refused is skipped until it changes, unless `again`."""
        with self._swap_lock:
            for place, old in enumerate(self.deployments):
                if file_stamp(old.path) == (old.stamp if again else self._stamps[old.path]):
                    continue
                try:
                    new = self._load(old.path)
                    if old.is_model and not new.is_model:
                        raise ModelFileError(
                            f"{old.path} is now a re-ranker, which cannot stand in for a model"
                        )
                except BroadenError as error:
                    self.telemetry.swaps.labels("refused").inc()
                    raise ModelFileError(f"{error}; the old one keeps serving") from None
                self._serve(place, new)
                self.telemetry.swaps.labels("done").inc()
                notes.info("Now serving the new %s.", old.path)

    def follow_trend(self) -> None:
        """Move the trend by the events that any worker has stored."""
        self.deployments[0].follow_trend()

    def refresh_exposure(self) -> None:
        """Once a period, update the exposure bonuses from what was shown in the last one."""
        with self._swap_lock:
            for deployment in self.deployments:
                deployment.refresh_exposure(self._written_until())

    def prune(self) -> None:
        """Once a period, delete old showings, and old impressions if a retention is set."""
        period, days = self._period(self._clock()), self.options.keep_impressions
        while period > self._pruned and not self.stopping.wait(INTERVAL / 2):  # other writers get their turn
            if not self.store.prune(period - MEMORY, days and period - days * _DAY):
                self._pruned = period


def _latest_likings(history: Histories) -> list[int]:
    times = np.zeros(len(history.items)) if history.times is None else np.nan_to_num(history.times)
    order = np.lexsort((-history.weights, -times))
    return history.items[order[history.weights[order] > 0][:_LIKINGS_SHOWN]].tolist()

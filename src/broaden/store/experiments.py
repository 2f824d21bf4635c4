"""Experiments: their arms, how users are dealt out among those, and the store's record of them."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import xxhash
from sqlalchemy import ColumnElement, Connection, func, select, update

from broaden.store.schema import DIALS, about, experiments, impressions
from broaden.store.store import Row, Store

_SHOWN = impressions.c
_LISTS_CHECKED = 1000


@dataclass(frozen=True)
class Arm:
    name: str
    settings: dict[str, Any]
    share: float | None = 1.0  # None if it was inferred from the logged lists


@dataclass(frozen=True)
class LiveExperiment:
    number: int
    arms: tuple[Arm, ...]
    seed: int
    started: float
    ended: float | None

    @classmethod
    def of(cls, row: Any) -> "LiveExperiment":
        return cls(**{**row, "arms": tuple(Arm(**arm) for arm in row["arms"])})

    @property
    def shares(self) -> dict[str, float]:
        """Each arm's part of the users. It is empty if the shares were not recorded."""
        total = sum(arm.share or 0 for arm in self.arms)
        return {arm.name: round(arm.share / total, 12) for arm in self.arms if arm.share}

    def arm_of(self, user: str) -> Arm:
        """Return the arm with the user's lowest exponential draw, which each has as often as its share."""

        def draw(arm: Arm) -> float:
            bits = xxhash.xxh3_64_intdigest(f"{arm.name}\0{user}".encode(), self.seed)
            return -math.log((bits + 1) / 2**64) / (arm.share or 1)

        return min(self.arms, key=draw)

    def spans(self, time: ColumnElement[float]) -> ColumnElement[bool]:
        """Return the SQL condition that a time is within the experiment."""
        return (time >= self.started) & (time < (self.ended or math.inf))


def read_experiments(store: Store) -> list[LiveExperiment]:
    """Return a store's experiments, oldest first."""
    with store.database.connection() as connection:
        if store.database.version < 3:  # a reader may not be allowed to migrate
            return list(map(LiveExperiment.of, inferred_experiments(connection)))
        rows = connection.execute(select(experiments).order_by(experiments.c.number))
        return list(map(LiveExperiment.of, rows.mappings()))


def run_experiment(store: Store, arms: Sequence[Arm], now: float) -> LiveExperiment | None:
    """Return the latest experiment if it has these arms. Otherwise end it, and start one with any arms."""
    with store.database.transaction() as connection:
        connection.execute(select(about.c.identity).with_for_update())  # services may start together
        row = connection.execute(select(experiments).order_by(experiments.c.number.desc())).mappings().first()
        if last := LiveExperiment.of(row) if row else None:
            same = replace(last, arms=tuple(arms), ended=None)
            if arms and _continues(connection, last, same):
                connection.execute(update(experiments).filter_by(number=last.number).values(asdict(same)))
                return same
            connection.execute(update(experiments).filter_by(ended=None).values(ended=now))
        if not arms:
            return None
        count = last.number if last else 0
        new = LiveExperiment(count + 1, tuple(arms), seed=count, started=now, ended=None)
        connection.execute(experiments.insert().values(asdict(new)))
        return new


def _continues(connection: Connection, old: LiveExperiment, new: LiveExperiment) -> bool:
    """Tell whether two experiments have the same arms, with the same settings and shares."""
    before, after = ({arm.name: arm.settings for arm in one.arms} for one in (old, new))
    if old.shares or not before.keys() <= after.keys():
        return before == after and old.shares == new.shares
    # The lists of an inferred one hold every dial, and show its shares by who got which arm.
    dealt = select(_SHOWN.user_id, _SHOWN.arm).where(_SHOWN.arm.is_not(None), old.spans(_SHOWN.time))
    latest = connection.execute(dealt.order_by(_SHOWN.time.desc()).limit(_LISTS_CHECKED)).all()
    same_dials = all(dials | after[name] == dials for name, dials in before.items())
    return same_dials and all(new.arm_of(user).name == arm for user, arm in latest)


def inferred_experiments(connection: Connection) -> list[Row]:
    """Return the experiments of a store that did not record them, as rows of their table.

    An arm whose last list came before the newest arm's first belongs to an earlier experiment.
    """
    first, last = func.min(_SHOWN.time).label("first"), func.max(_SHOWN.time).label("last")
    by_arm = select(_SHOWN.arm, first, last, func.max(_SHOWN.number).label("latest")).group_by(_SHOWN.arm)
    found: list[Row] = []
    ended = None
    while spans := connection.execute(
        by_arm.where(_SHOWN.arm.is_not(None), _SHOWN.time < (ended or math.inf))
    ).all():
        newest = max(span.first for span in spans)
        together = [span for span in spans if span.last >= newest]
        together = together if len(together) > 1 else list(spans)
        retired = max((span.last for span in spans if span not in together), default=-math.inf)
        started = min(span.first for span in together if span.first > retired)
        latest = select(*_SHOWN["arm", *DIALS]).where(_SHOWN.number.in_([span.latest for span in together]))
        arms = [
            asdict(Arm(name, dict(zip(DIALS, dials, strict=True)), None))
            for name, *dials in connection.execute(latest.order_by(_SHOWN.arm))
        ]
        found.insert(0, {"arms": arms, "seed": 0, "started": started, "ended": ended})
        ended = started
    return [row | {"number": number} for number, row in enumerate(found, 1)]

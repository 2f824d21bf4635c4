"""Logs the lists that were shown. They wait in memory for a moment, and are written together."""

import threading
from collections import Counter, deque
from typing import Any, NamedTuple

import numpy as np
import orjson
import xxhash

from broaden.service.deployment import Deployment
from broaden.service.lists import Answer
from broaden.service.messages import Viewer
from broaden.service.telemetry import Telemetry
from broaden.service.visitors import Visitor
from broaden.store.store import Store

INTERVAL = 0.1  # seconds between writes
_MAX_WAITING = 100_000
_ROWS_A_WRITE = 1000
_MEASURED_A_WRITE = 4


class Impression(NamedTuple):
    row: dict[str, Any]
    showing: dict[str, Any] | None
    codes: np.ndarray
    fell_back: bool
    deployment: Deployment


def _stand_in(asked: Viewer) -> str:
    """One name for all requests with no user and the same history. No real id starts with a space."""
    return " " + xxhash.xxh3_64_hexdigest(orjson.dumps(asked.history))


class ImpressionWriter:
    def __init__(self, store: Store, telemetry: Telemetry) -> None:
        self.experiment: int | None = None
        self._store, self._telemetry = store, telemetry
        self._waiting: deque[Impression] = deque()
        self._lock = threading.Lock()

    def add(
        self, deployment: Deployment, answer: Answer, asked: Viewer, visitor: Visitor, now: float
    ) -> None:
        """Queue a list. The first time in a period, it is also a showing, for fading and exposure."""
        if len(self._waiting) >= _MAX_WAITING:
            self._telemetry.lost.inc()
            return
        reply, settings = answer.reply, answer.settings
        items = orjson.dumps([row["item"] for row in reply["items"]]).decode()
        above = reply["items"][0]["rank"] - 1 if reply["items"] else 0
        page = max(1 - (-above // settings.n), settings.page)
        shared = {"user_id": asked.user, "page": page, "items": items}
        row = {"request_id": reply["request_id"], "time": now, "route": answer.route, "arm": reply["arm"]}
        showing = None
        if (digest := xxhash.xxh3_64_intdigest(items.encode()) >> 1) not in visitor.lists_shown:
            visitor.lists_shown.add(digest)
            reach = settings.reach if settings.reach_method == "exposure" and not settings.reach_by else 0.0
            showing = shared | {
                "user_id": asked.user or _stand_in(asked),
                "period": visitor.period,
                "reach": reach,
                "digest": digest,
            }
        row |= shared | reply["dials"] | {"experiment": self.experiment, "shelf": reply.get("name")}
        fell_back = any(listed["fallback"] for listed in reply["items"])
        self._waiting.append(Impression(row, showing, answer.codes, fell_back, deployment))

    def flush(self) -> None:
        """Write the queued lists. Those that the store refuses stay queued."""
        with self._lock:
            for _ in range(0, len(self._waiting), _ROWS_A_WRITE):
                batch = [self._waiting.popleft() for _ in range(min(len(self._waiting), _ROWS_A_WRITE))]
                try:
                    self._store.add_impressions(
                        [one.row for one in batch], [one.showing for one in batch if one.showing]
                    )
                except BaseException:
                    self._waiting.extendleft(reversed(batch))
                    raise
                self._measure(batch)

    def _measure(self, batch: list[Impression]) -> None:
        telemetry, deployment = self._telemetry, batch[-1].deployment
        for (arm, fell_back), count in Counter(
            (one.row["arm"] or "", one.fell_back) for one in batch
        ).items():
            telemetry.lists.labels(arm).inc(count)
            telemetry.fallbacks.labels(arm).inc(count * fell_back)
        lists = [one for one in batch if one.deployment.shown is deployment.shown]  # of the same file
        codes = np.concatenate([one.codes for one in lists])
        deployment.shown[codes[codes < len(deployment.shown)]] = True
        sample = [one for one in lists[-_MEASURED_A_WRITE:] if one.deployment is deployment]
        for one, figures in zip(sample, deployment.measures([one.codes for one in sample]), strict=True):
            for name, histogram in telemetry.measures.items():
                if (value := figures[name]) is not None:
                    histogram.labels(one.row["arm"] or "").observe(value)

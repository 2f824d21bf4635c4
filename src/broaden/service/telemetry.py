"""Prometheus metrics. With several workers, each writes to a shared folder and any of them reports all."""

import os
import weakref
from collections.abc import Iterable
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest, multiprocess
from prometheus_client.core import GaugeMetricFamily

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
_SECONDS = (0.0005, 0.001, 0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)
_SHARES = [step / 20 for step in range(21)]
_MEASURES = {
    "sameness": "Mean similarity within a list, by content if the items have any",
    "near_duplicates": "Share of a list's pairs that are near-duplicates",
    "barely_known": "Share of a list's items that hardly anyone has liked",
    "diversity": "Mean distance within a list, by the dial's own measure",
}
_GAUGES = {
    "coverage": "Share of items shown since the model was loaded.",
    "model_age_seconds": "Time since the model's file was written.",
    "data_age_seconds": "Time since the latest interaction in the model.",
    "store_up": "Whether the event store could be read.",
    "recent_events": "How many of the latest events the model has not read.",
    "unknown_item_share": "Share of the recent events whose item the model lacks.",
    "unknown_user_share": "Share of the recent events whose user the model lacks.",
    "live": "A measure of the lists that were shown.",
    "live_sample": "The users or lists that it was taken on.",
    "tuned": "The measure as `tune` confirmed it.",
    "drift": "The live measure minus the tuned one.",
}


class GaugeValue(NamedTuple):
    """A gauge's value. Gauges are measured at each scrape, so no worker can leave an old one behind."""

    gauge: str
    value: float
    measure: str | None = None


def shared_marks(stamp: tuple[int, ...] | None, size: int) -> np.ndarray:
    """Return flags that all the workers which serve the model file with this stamp share."""
    if SHARED_FOLDER not in os.environ or stamp is None or not size:
        return np.zeros(size, bool)
    path = Path(os.environ[SHARED_FOLDER], "-".join(map(str, (*stamp, size))) + ".shown")
    with path.open("a+b") as file:
        file.truncate(size)
        marks = np.memmap(file, bool, "r+")
    # After a swap; a worker that exits leaves the file for the one that replaces it.
    weakref.finalize(marks, path.unlink, missing_ok=True).atexit = False
    return marks


class Telemetry:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        ours: dict[str, Any] = {"namespace": "broaden", "registry": self._registry}
        self.latency = Histogram(
            "request_seconds", "Time to answer.", ["route", "status"], buckets=_SECONDS, **ours
        )
        self.lists = Counter("lists", "Lists shown.", ["arm"], **ours)
        self.fallbacks = Counter("fallback_lists", "Lists shown that hold fallback items.", ["arm"], **ours)
        self.measures = {
            name: Histogram(
                f"list_{name}", f"{what}, on a sample of those shown.", ["arm"], buckets=_SHARES, **ours
            )
            for name, what in _MEASURES.items()
        }
        self.events = Counter("events", "Events stored.", **ours)
        self.lost = Counter("lost_impressions", "Impressions dropped while the store was down.", **ours)
        self.swaps = Counter("model_swaps", "New model files, for each worker.", ["result"], **ours)

    def text(self, readings: Iterable[GaugeValue]) -> bytes:
        registry = self._registry
        if SHARED_FOLDER in os.environ:
            multiprocess.MultiProcessCollector(registry := CollectorRegistry())
        gauges: dict[str, GaugeMetricFamily] = {}
        for name, value, measure in readings:
            family = gauges.setdefault(name, GaugeMetricFamily(f"broaden_{name}", _GAUGES[name]))
            family.add_sample(family.name, {"measure": measure} if measure else {}, value)
        return generate_latest(registry) + generate_latest(SimpleNamespace(collect=gauges.values))

"""Brings the tree of an older model file up to the current format, one version at a time.

A migration is called on every record, children first. It sees only tags and fields, never a class.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from broaden.modelfile.container import Record, mapped_over

_RAISED = 32.0  # spreads of a user's best candidates; the dials read only differences
_REACH_KEPT = 0.9  # of a tuned dial, which now also reorders a list, and would overspend its budget

_ADDED_IN_2: dict[str, dict[str, Any]] = {
    "catalogue": {"variants": None, "variant_column": None},
    "feedback": {"unrated": None},
    "ids": {"mixed": False, "aliases": None, "alias_codes": None},
    "totals": {"trend": None, "stopped": None},
}


def _linear(coefficients: Any) -> Record:
    """Return a relevance with these weights, raised so far that its link to the worth is straight."""
    units = np.append(coefficients, _RAISED).astype(np.float32)[None]
    bounds = np.repeat(np.array([[-1e30], [1e30]], np.float32), units.size - 1, axis=1)
    return Record("relevance", {"bounds": bounds, "units": units, "outputs": np.ones(1, np.float32)})


def _no_rows() -> Record:
    arrays = {"offsets": np.zeros(1, np.int64), "columns": np.empty(0, np.int32)}
    return Record("sparse", arrays | {"values": np.empty(0, np.float32), "width": 0})


def _from_1(record: Record) -> Record:
    match record:
        case Record("knowledge", fields):
            source = "cosine" if fields["source"] == "behaviour" else fields["source"]
            return Record("similarity", fields | {"source": source, "families": _no_rows()})
        case Record("space", fields):
            return Record("space", fields | {"doubt": None})
        case Record("histories", fields):
            return Record(
                "histories", fields | {"recurrence": None, "parts": _with_verdict_ages(fields["parts"])}
            )
        case Record("learned", fields):
            relevance = _linear(fields.pop("coefficients"))
            return Record("learned", fields | {"relevance": relevance})
        case Record("model" | "reranker", fields):
            calibration = fields["road"].fields
            del calibration["length"]
            calibration |= {"sample": None, "rank_profile": None}
            calibration |= {"popularity_bias": 0.0, "variety_shift": None}  # its dials were tuned without
            calibration["similarity"] = calibration.pop("knowledge")
            return Record(
                "fitted",
                {
                    "calibration": Record("calibration", calibration),
                    "predictor": fields.get("predictor"),
                    "defaults": calibration.pop("defaults"),
                    "recipe": fields.get("recipe", {}),
                    "frame": fields.get("kind", "arrow"),
                    "confirmed": {},
                },
            )
    return Record(record.tag, record.fields | _ADDED_IN_2.get(record.tag, {}))


def _with_verdict_ages(parts: np.ndarray | None) -> np.ndarray | None:
    """Add each verdict's age. Beside other events it is unknown, and any new verdict counts as later."""
    if parts is None:
        return None
    return np.column_stack([parts, np.where(parts[:, 0] == 0, 0, np.nan)]).astype(np.float32)


def _from_2(record: Record) -> Record:
    match record:
        case Record("fitted", fields) if fields["defaults"].get("reach"):
            fields["defaults"]["reach"] = round(_REACH_KEPT * fields["defaults"]["reach"], 3)
        case Record("calibration", fields):
            del fields["rank_profile"], fields["popularity_bias"], fields["variety_shift"]
            fields["similarity_spread"] = fields.pop("similarity_scale")[1]
        case Record("space", fields) if fields["table"].size:
            fields["dense"] = np.empty((len(fields["table"]), 0), np.float32)
        case Record("totals", fields) if fields["stopped"] is not None:
            fields["stopped"] = fields["stopped"] | (fields["by_item"]["likers"] == 0)
        case Record("dataset", fields):
            return Record(
                "dataset", fields | {"columns": {}, "reading": {}, "overridden": {}, "guest_sales": {}}
            )
        case Record("scores", fields):
            return Record("scores", fields | {"variants": None})
        case Record("feedback", fields):
            return Record("feedback", fields | {"usual_quantities": None})
        case Record("learned", fields):
            fields["unit"] = 1.0
        case Record("content-fill", fields):
            return Record("content-fill", {"base": fields["base"], "neighbours": fields["lenders"]})
    return record


# From each released version to the next.
MIGRATIONS: dict[int, Callable[[Record], Record]] = {1: _from_1, 2: _from_2}
VERSION = len(MIGRATIONS) + 1


def upgraded(tree: Any, version: int) -> Any:
    for step in range(version, VERSION):
        tree = mapped_over(tree, MIGRATIONS[step])
    return tree

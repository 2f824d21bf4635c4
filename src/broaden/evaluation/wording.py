"""Figures and settings in words, the same on a terminal and in a report."""

import math
from collections.abc import Mapping
from typing import Any

UNKNOWN = "–"


def percent(share: float | None, signed: bool = False, trim: bool = False, places: int = 1) -> str:
    """Print a share. Zero has no sign, and nothing short of all or none is rounded to it."""
    if share is None or math.isnan(share):
        return UNKNOWN
    text = f"{100 * abs(share):,.{0 if signed and abs(share) >= 1 else places}f}"
    rounded, step = float(text.replace(",", "")), 10**-places
    if trim:
        text = f"{100 * abs(share):g}"
    elif not signed and rounded == 0 != share:
        return f"<{step:g}%"
    elif not signed and rounded == 100 and share < 1:
        return f">{100 - step:g}%"
    sign = "" if rounded == 0 else "−" if share < 0 else "+" if signed else ""
    return f"{sign}{text}%"


def between(low: float, high: float) -> str:
    return UNKNOWN if math.isnan(low) else f"{percent(low, True)} to {percent(high, True)}"


def shown(value: float | None, spec: str) -> str:
    """Print a number by a format, or as a share for "%" and a change for "+%"."""
    if spec in ("%", "+%") or value is None or math.isnan(value):
        return percent(value, spec == "+%")
    spec = ",.0f" if spec.endswith("g") and abs(value) >= 99.95 else spec
    return format(value, spec).replace("-", "−")


def dials_in_words(settings: Mapping[str, Any], to: str = " to") -> str:
    """Name the dials that are turned, as in "variety to 0.3 (max-sum)"."""
    by = f" by {settings['reach_by']}" if settings.get("reach_by") else ""
    methods = {"variety": settings.get("method"), "reach": f"{settings.get('reach_method')}{by}"}
    return " and ".join(
        f"{dial}{to} {settings[dial]:.3g} ({name})" for dial, name in methods.items() if settings[dial]
    )

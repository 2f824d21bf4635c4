"""Which settings `evaluate` tries: each method along its dial."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from broaden import reach, variety
from broaden.data.settings import Settings
from broaden.errors import InputError, choose

STEPS = (0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.7, 1.0)  # closest where losses are small
MOST_STEPS = 100
_COMPARED_METHODS = ("mmr", "clusdiv", "random")

Names = str | Iterable[str] | None


@dataclass(frozen=True)
class Curve:
    """A method along its dial, or one of each kind with both dials at the same value."""

    method: str | None
    reach_method: str | None
    dials: tuple[float, ...]
    reach_by: str | None = None
    held_reach: float | None = None  # where `reach` stays while `variety` turns

    @property
    def name(self) -> str:
        held = "" if self.held_reach is None else f"({self.held_reach:.3g})"
        return "+".join(filter(None, (self.method, self.reach_method))) + held

    @property
    def dial(self) -> str:
        return "reach" if not self.method else "both" if self.reach_method else "variety"

    def at(self, dial: float) -> dict[str, Any]:
        """Return the keywords that turn the dials to one step."""
        keywords: dict[str, Any] = {"variety": dial, "method": self.method} if self.method else {}
        if self.reach_method:
            keywords |= {"reach": self.held_reach or dial, "reach_method": self.reach_method}
        if self.reach_by and self.reach_method == "exposure":
            keywords["reach_by"] = self.reach_by
        return keywords


def curves_of(
    methods: Names, reach_methods: Names, steps: int | Sequence[float], reach_by: str | None
) -> list[Curve]:
    """Return the curves to sweep. The first method of each dial is also tried with the other's."""
    if methods is None and reach_methods is None:
        methods = [Settings().method, *_COMPARED_METHODS]
        reach_methods = [Settings().reach_method, *reach.METHODS]
    varieties = _names("method", methods, variety.METHODS)
    reaches, dials = _names("reach method", reach_methods, reach.METHODS), _dial_values(steps)
    if not varieties and not reaches:
        raise InputError("name at least one method or reach method to sweep")
    pairs: list[tuple[str | None, str | None]] = [(name, None) for name in varieties]
    pairs += [(None, name) for name in reaches] + list(zip(varieties[:1], reaches[:1], strict=False))
    return [Curve(*pair, dials, reach_by) for pair in pairs]


def _dial_values(steps: int | Sequence[float]) -> tuple[float, ...]:
    if not 1 <= (steps if isinstance(steps, int) else len(steps)) <= MOST_STEPS:
        raise InputError(f"steps must be from 1 to {MOST_STEPS}, or that many dial values")
    if isinstance(steps, int):
        return tuple(step / steps for step in range(1, steps + 1))
    if not all(0 <= step <= 1 for step in steps) or not any(steps):
        raise InputError("steps must be dial values from 0 to 1, and not only 0")
    return tuple(sorted({float(step) for step in steps} - {0}))


def _names(kind: str, given: Names, registry: Mapping[str, Any]) -> list[str]:
    names = [given] if isinstance(given, str) else list(given or ())
    if "all" in names:
        return list(registry)
    for name in names:
        choose(kind, name, registry)
    return list(dict.fromkeys(names))

"""The reach methods by name. Each gives a pool's candidates a new relevance."""

from collections.abc import Callable

from broaden.reach import exposure, popularity
from broaden.reach.lift import Audience, Lift
from broaden.settings import Settings

METHODS: dict[str, Callable[[Audience, Settings], Lift]] = {
    "exposure": exposure.lift,
    "popularity": popularity.lift,
}

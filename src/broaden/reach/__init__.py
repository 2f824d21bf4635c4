"""Private: the reach methods by name. Each gives a pool's candidates a new relevance, or is None if it
has nothing to even out.
"""

from collections.abc import Callable

from broaden.data.settings import Settings
from broaden.reach import exposure, popularity
from broaden.reach.usage import Rescore, Usage

METHODS: dict[str, Callable[[Usage, Settings], Rescore | None]] = {
    "exposure": exposure.rescorer,
    "popularity": popularity.rescorer,
}

"""How ratings and events become weights. A model keeps this, so that later events count the same way."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from broaden._numeric.progress import notes
from broaden.data.histories import LONG_AGO, Histories
from broaden.data.ids import key_of
from broaden.data.names import listed, normalised
from broaden.data.quantities import UsualQuantities
from broaden.data.reading import Reading, option
from broaden.errors import InputError

_USUAL_EVENTS = {
    0: "impression shown seen rate rated rating review reviewed viewlist listviewed viewpromotion",
    1: "view viewed pageview pv detail detailview viewitem productview click clicked open visit "
    "play played listen watch watched read stream select selected selectpromotion tap viewcart cartviewed",
    2: "cart addtocart addcart basket addtobasket comment download added addedtocart",
    3: "like liked love thumbsup up upvote favourite favorite fav wishlist addtowishlist save saved "
    "bookmark share follow checkout begincheckout checkoutstarted addshippinginfo addpaymentinfo "
    "addedtowishlist shared positive",
    4: "purchase purchased buy bought order ordered transaction sale conversion subscribe ordercompleted",
    -1: "skip skipped dismiss dismissed hide notinterested",
    -2: "removefromcart removed removedfromcart",
    -3: "dislike disliked hate thumbsdown down downvote unlike unfavourite unfavorite unfollow "
    "negative notrecommended",
    -8: "return returned refund refunded cancel cancelled canceled "  # undoes view, cart and purchase
    "orderrefunded ordercancelled",
}
EVENT_WEIGHTS = {name: float(weight) for weight, names in _USUAL_EVENTS.items() for name in names.split()}
PURCHASES = frozenset(_USUAL_EVENTS[4].split())
_LIKES = {"like", "liked", "love", "thumbsup", "up", "upvote", "positive"}
_SETBACKS = {"skip", "skipped", *_USUAL_EVENTS[-2].split(), *_USUAL_EVENTS[-8].split()}

_MANY_RATINGS = 200  # enough to trust that the top of the scale has been used
_FAINTEST = 1e-6  # decay never turns a liking into nothing
MAX_AMOUNT = 1e12  # of a rating, a quantity or a weight; keeps float32 sums finite


@lru_cache(maxsize=1024)
def _event_key(name: str) -> str:
    return normalised(name) if any(map(str.isalpha, name)) else key_of(name)


@lru_cache(maxsize=1024)
def usual_event(name: str) -> str | None:
    """Return the usual event that a name stands for, as "viewed" for "Product Viewed"."""
    key = _event_key(name)
    bare = re.sub("product|item|content|article|video|movie|song|track|post", "", key)
    return next((each for each in (key, bare) if each in EVENT_WEIGHTS), None)


@dataclass(frozen=True, eq=False)
class Feedback:
    """The rules that weigh rows. The latest rating, like or dislike (a verdict) stands; events add up."""

    scale: Sequence[float] | None = None  # the lowest and highest rating seen
    neutral: float = 2.5  # the rating that weighs 0
    like_from: float = 4.0  # the lowest rating that weighs 1 and counts as a hit
    event_weights: dict[str, float] = field(default_factory=dict)  # beside or in place of the usual ones
    half_life: float | None = None  # seconds
    now: float | None = None  # when nothing has decayed yet
    unrated: float | None = None  # the value that marks an interaction with no rating
    usual_quantities: UsualQuantities | None = None  # against which quantities count

    @classmethod
    def of(cls, ratings: np.ndarray | None, times: np.ndarray | None, reading: Reading) -> "Feedback":
        scale, unrated = None, _unrated_mark(ratings, reading.unrated)
        if ratings is not None and unrated is not None:
            rated = ratings != np.float32(unrated)
            ratings = ratings[rated] if rated.any() else None
        if ratings is not None and not np.isnan(low := np.fmin.reduce(ratings)):
            scale = (float(low), float(np.fmax.reduce(ratings)))
        neutral, like_from = _thresholds(ratings, scale, reading.like_from)
        half_life, now = reading.half_life_seconds, None
        if half_life is not None:
            now = math.nan if times is None else float(np.fmax.reduce(times))
            if times is None or not LONG_AGO / 2 < np.fmin.reduce(times) < now:
                raise InputError("half_life needs a time column whose times differ")
        return cls(
            scale, neutral, like_from, parse_event_weights(reading.event_weights), half_life, now, unrated
        )

    def relevant(self, histories: Histories) -> np.ndarray:
        """Mark the entries that count as hits."""
        liked = histories.weights > 0
        if histories.ratings is None:
            return liked
        return np.where(np.isnan(histories.ratings), liked, histories.ratings >= np.float32(self.like_from))

    def without_marks(self, ratings: np.ndarray) -> np.ndarray:
        """Turn the mark for "unrated" into NaN."""
        if self.unrated is None:
            return ratings
        return np.where(ratings == np.float32(self.unrated), np.float32(np.nan), ratings)

    def rating_weights(self, ratings: np.ndarray) -> np.ndarray:
        weights = ratings - np.float32(self.neutral)
        weights /= np.float32(self.like_from) - np.float32(self.neutral)
        return np.maximum(np.minimum(weights, 1, out=weights), -1, out=weights)

    def knows(self, event: Any) -> bool:
        return _event_key(str(event)) in self.event_weights or usual_event(str(event)) is not None

    def event_effects(self, events: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
        """Return what each event type adds, and its verdict (NaN for none). None is a plain event."""
        amounts, verdicts = np.zeros(len(events), np.float32), np.full(len(events), np.nan, np.float32)
        unknown = []
        for place, event in enumerate(events):
            key = "click" if event is None else _event_key(str(event))
            key = key if key in self.event_weights else usual_event(key) or key
            weight = 1.0 if event is None else self.event_weights.get(key, EVENT_WEIGHTS.get(key))
            if weight is None:
                unknown.append(event)
            elif key in _LIKES or (weight < 0 and key not in _SETBACKS):
                verdicts[place] = math.copysign(math.log2(1 + abs(weight)), weight)
            else:
                amounts[place] = weight
        if unknown:
            found = list(dict.fromkeys(event for event in events if event is not None))
            raise InputError(
                f"no weight for the event type(s) {listed(list(dict.fromkeys(unknown)))} "
                f"(found: {listed(found, 30)}); "
                f"give weights such as {str(unknown[0])[:30] + '=1'!r} with {option('event_weights')}"
            )
        return amounts, verdicts

    def decay(self, times: np.ndarray | None) -> np.ndarray | None:
        """Return the share of each event that is left. One after the fit, or with no time, counts in full."""
        if times is None or self.half_life is None or self.now is None:
            return None
        left = np.exp2(np.fmin(times - self.now, 0) / self.half_life)
        return np.maximum(left, _FAINTEST).astype(np.float32)


def amount_of(value: Any, what: str) -> float:
    """Read one rating, quantity or weight."""
    with suppress(TypeError, ValueError, OverflowError):
        if abs(number := float(value)) <= MAX_AMOUNT:
            return number
    raise InputError(f"{what} must be a finite number, not {str(value)[:60]!r}")


def parse_event_weights(given: Any) -> dict[str, float]:
    """Parse a dict, or text such as "0=1,1=4". A weight may be the name of a usual event: "0=click"."""
    if isinstance(given, str):
        pairs = [part.replace(":", "=").rpartition("=") for part in given.split(",") if part.strip()]
        given = {name: weight for name, _, weight in pairs} if all(name for name, _, _ in pairs) else given
    if given is not None and not isinstance(given, Mapping):
        raise InputError(f"event_weights is a dict, or text such as 'view=1,buy=4', not {given!r}")
    return {
        _event_key(str(name)): amount_of(
            EVENT_WEIGHTS.get(normalised(str(weight)), weight), f"the weight of {name!r}"
        )
        for name, weight in (given or {}).items()
    }


def sample_of(ratings: np.ndarray) -> np.ndarray:
    sample = ratings[:: len(ratings) // 50_000 + 1]
    return sample[~np.isnan(sample)]


def _unrated_mark(ratings: np.ndarray | None, asked: Any) -> float | None:
    """Find a 0 or -1 that stands apart from the scale, unless the caller has said what the mark is."""
    if asked is not None:
        if ratings is None and str(asked).lower() != "none":
            raise InputError(f"{option('unrated')} needs a column of ratings")
        return None if str(asked).lower() == "none" else amount_of(asked, "unrated")
    if ratings is None or (mark := float(np.fmin.reduce(ratings))) not in (0, -1):
        return None
    sample = sample_of(ratings)
    rest = sample[sample != mark]
    if len(np.unique(rest)) < 2 or rest.min() <= 0 or rest.max() <= 3 or (2 * rest % 1).any():
        return None
    # A scale that runs through 0 has about as many ratings in its lowest fifth as at 0.
    marks, lowest = len(sample) - len(rest), (rest <= max(rest.max() / 5, 1)).sum()
    if mark == 0 and marks <= 3 * lowest:
        return None
    remedy = f"{option('unrated')} as {mark:g} if it marks a missing rating, or as none if it is a rating"
    if mark == 0 and marks <= max(5 * lowest, 9):
        raise InputError(f"the rating 0 stands apart from the others; give {remedy}")
    notes.warning(
        "the rating %g stands apart, and is read as no rating; if it is one, set --unrated none", mark
    )
    return mark


def _thresholds(ratings: np.ndarray | None, scale: Sequence[float] | None, asked: Any) -> tuple[float, float]:
    """Return the neutral rating and the lowest liking: half and four fifths of the scale's top."""
    like_from = None if asked is None else amount_of(asked, "like_from")
    if ratings is None or scale is None:
        top, signed = 5.0 if like_from is None or like_from <= 0 else like_from / 0.8, False
    else:
        low, high = scale
        sample = sample_of(ratings)
        many = len(sample) >= _MANY_RATINGS and low < high
        if many:  # a stray value does not move the scale
            strays = len(sample) // 2000
            low, high = np.sort(sample)[[1 + strays, -1 - strays]].tolist()
        signed = low < 0 and -2 * low >= high
        tops = (1, 2, 3, 4, 5, 6, 7, 10, 20, 100) if many else (1, 5, 10, 100)
        top = max(-scale[0], scale[1]) if signed else next((top for top in tops if high <= top), high)
        if like_from is None and 0 < scale[0] == high:
            like_from = min(high, top * 4 / 5)
    neutral = 0.0 if signed else top / 2
    if like_from is None:
        like_from = top / 2 if signed else top * 4 / 5
    return min(neutral, like_from - max(top, abs(like_from)) / 10), like_from

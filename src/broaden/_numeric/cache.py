"""The bounded cache of results that depend on a request, and the keys that it takes."""

from collections.abc import Callable, Hashable, Mapping
from datetime import date, datetime
from threading import Condition
from typing import Any, Generic, TypeVar

import numpy as np
import xxhash
from cachetools import LRUCache, cached

V = TypeVar("V")

_SCALARS = frozenset({type(None), bool, int, float, str, date, datetime})


class Cache(Generic[V]):
    """Keeps the `size` values that were used last. Threads that want the same one wait for one to make it."""

    def __init__(self, size: int) -> None:
        self._kept: LRUCache[Hashable, V] = LRUCache(size)
        self._lock = Condition()
        self._get = cached(self._kept, lambda key, make: key, condition=self._lock)(lambda key, make: make())

    def get(self, key: Hashable, make: Callable[[], V]) -> V:
        """Return the value under `key`, or else make and keep it. Nothing is kept under None."""
        return make() if key is None else self._get(key, make)

    def put(self, key: Hashable, value: V) -> None:
        with self._lock:
            self._kept[key] = value

    def __contains__(self, key: Hashable) -> bool:
        return key in self._kept

    def items(self) -> list[tuple[Hashable, V]]:
        with self._lock:
            return list(self._kept.items())

    def drop(self, key: Hashable) -> None:
        with self._lock:
            self._kept.pop(key, None)

    def __reduce__(self) -> Any:
        return Cache, (self._kept.maxsize,)


def frozen(value: Any, longest: float = 1000) -> Hashable:
    """Return a key that is equal only for equal values of the same types, and that no later change affects.

    It takes numbers, texts and arrays, and collections of up to `longest` of them. For anything else, such
    as a path or a data frame, it returns None.
    """
    if type(value) in _SCALARS or isinstance(value, np.generic):
        return type(value).__name__, value
    if isinstance(value, np.ndarray):
        if value.dtype.hasobject:
            return frozen(value.tolist(), longest)
        return value.dtype, value.shape, xxhash.xxh3_128_digest(value.tobytes())
    if not isinstance(value, list | tuple | set | Mapping) or len(value) > longest:
        return None
    parts = (*value, *value.values()) if isinstance(value, Mapping) else tuple(value)
    if _SCALARS.issuperset(kinds := tuple(map(type, parts))):
        return type(value), kinds, parts
    keys = tuple(frozen(part, longest) for part in parts)
    return None if None in keys else (type(value), keys)

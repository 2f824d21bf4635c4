"""Values that are computed when they are first needed."""

from collections.abc import Callable
from threading import RLock
from typing import Any, Generic, TypeVar

T = TypeVar("T", covariant=True)
V = TypeVar("V")


class Lazy(Generic[T]):
    """Computes its value once, on whichever thread asks first, and then lets go of the inputs."""

    def __init__(self, compute: Callable[[], T]) -> None:
        self._compute: Callable[[], T] | None = compute
        self._lock = RLock()

    @staticmethod
    def of(value: V) -> "Lazy[V]":
        return Lazy(lambda: value)

    def get(self) -> T:
        if self._compute is not None:
            with self._lock:
                if self._compute is not None:
                    self._value = self._compute()
                    self._compute = None
        return self._value

    def __reduce__(self) -> Any:
        return Lazy.of, (self.get(),)

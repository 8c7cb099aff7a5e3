"""A cache for programs whose shapes never repeat, which must not grow without end."""

from collections.abc import Callable
from typing import Generic, TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")


class BoundedCache(Generic[Key, Value]):
    """Keeps two generations of entries. Hot paths may look in `recent` first, where a hit needs no bookkeeping."""

    def __init__(
        self, capacity: int, weigh: Callable[[Value], int] = lambda value: 1, on_loss: Callable[[], None] = lambda: None
    ) -> None:
        self.capacity, self._weigh, self._on_loss = capacity, weigh, on_loss
        self.recent: dict[Key, Value] = {}
        self._older: dict[Key, Value] = {}
        self._weight = 0

    def __len__(self) -> int:
        return len(self.recent) + len(self._older)

    def get(self, key: Key) -> Value | None:
        if (value := self.recent.get(key)) is None and (value := self._older.pop(key, None)) is not None:
            self.keep(key, value)
        return value

    def keep(self, key: Key, value: Value) -> Value:
        if self._weight >= self.capacity:
            self._begin_generation(self.recent.copy())
        self._weight += self._weigh(value)
        self.recent[key] = value
        return value

    def clear(self) -> None:
        self._begin_generation({})

    def _begin_generation(self, older: dict[Key, Value]) -> None:
        self._older, self._weight = older, 0
        self.recent.clear()
        self._on_loss()

"""A collection in which an object is found by its class, or by an interface that it implements."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

T = TypeVar("T")


class ByType:
    def __init__(self, items: Iterable[object] = ()) -> None:
        self._items = list(items)
        self._found: dict[type, Any] = {}

    def __iter__(self) -> Iterator[object]:
        return iter(self._items)

    def __getitem__(self, kind: type[T]) -> T:
        """Return the one object of this type. Raises ValueError if there is none, or several."""
        if kind not in self._found:
            [self._found[kind]] = self.all(kind)
        found: T = self._found[kind]
        return found

    def all(self, kind: type[T]) -> list[T]:
        return [item for item in self._items if isinstance(item, kind)]

    def add(self, *items: object) -> None:
        self._items += items

"""Gets past a library's fixed list of devices, without changing what any other code sees."""

from typing import Any


class Disguised:
    """Has the attributes of `original`, but for those that are given."""

    def __init__(self, original: Any, **attributes: Any) -> None:
        self._original = original
        vars(self).update(attributes)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)

"""Stores an object under fixed names, so that renaming an attribute changes no format."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any, ClassVar, Self


class Storable:
    """A subclass is made with no arguments, which gives its defaults."""

    # Each stored name, which must never change, and the attribute that it stands for.
    STORED_NAMES: ClassVar[Sequence[tuple[str, str]]] = ()

    def stored(self) -> dict[str, Any]:
        """Only the values that differ from the defaults."""
        defaults = type(self)()
        return {
            name: getattr(self, attribute)
            for name, attribute in self.STORED_NAMES
            if getattr(self, attribute) != getattr(defaults, attribute)
        }

    @classmethod
    def from_stored(cls, values: Mapping[str, Any]) -> Self:
        """A name that another release has written, and this one lacks, is passed over."""
        made = cls()
        for name, attribute in cls.STORED_NAMES:
            if name in values:
                setattr(made, attribute, values[name])
        return made

    def copy(self) -> Self:
        return self.from_stored(self.stored())

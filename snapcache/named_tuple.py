"""`typing.NamedTuple` for the path of a hit, where importing `typing` would cost too much.

A type checker sees the real one. At run time there are fields, defaults, methods, `_make` and
`_replace`. `_make` checks nothing, and is for loops over thousands of rows.
"""

from __future__ import annotations

__all__ = ["NamedTuple"]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NamedTuple
else:
    try:
        from _collections import _tuplegetter as _field
    except ImportError:

        def _field(index, doc):
            return property(lambda row: row[index], doc=doc)

    class _WithFields(type):
        def __new__(cls, name, bases, body):
            fields = tuple(body.get("__annotations__", ()))
            defaults = {field: body[field] for field in fields if field in body}
            body.update({field: _field(index, None) for index, field in enumerate(fields)})
            body.update(__slots__=(), _fields=fields, _field_defaults=defaults)
            return super().__new__(cls, name, bases, body)

    class NamedTuple(tuple, metaclass=_WithFields):
        _make = classmethod(tuple.__new__)

        def __new__(cls, *values, **named):
            if named or len(values) != len(cls._fields):
                rest = cls._fields[len(values) :]
                known = {**cls._field_defaults, **named}
                values += tuple([known[field] for field in rest if field in known])
                if len(values) != len(cls._fields) or named.keys() - rest:
                    raise TypeError(f"{cls.__name__} takes {', '.join(cls._fields)}")
            return tuple.__new__(cls, values)

        def _replace(self, **named):
            return type(self)(**dict(zip(self._fields, self, strict=True), **named))

        def __getnewargs__(self):
            return tuple(self)

"""`enum.Enum` for the path of a miss, where importing and using `enum` would cost a tenth of it.

A type checker sees the real one. At run time there are `name`, `value`, iteration, and lookup by
name. The members are the attributes in upper case.
"""

__all__ = ["Enum"]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from enum import Enum
else:

    class _WithMembers(type):
        def __init__(cls, name, bases, body):
            super().__init__(name, bases, body)
            cls._members = {key: object.__new__(cls) for key in body if key.isupper()}
            for key, member in cls._members.items():
                member.name, member.value = key, body[key]
                setattr(cls, key, member)

        def __iter__(cls):
            return iter(cls._members.values())

        def __getitem__(cls, name):
            return cls._members[name]

    class Enum(metaclass=_WithMembers):
        def __reduce__(self):
            return getattr, (type(self), self.name)

        def __repr__(self):
            return f"{type(self).__name__}.{self.name}"

"""A frozen dataclass that is quick to define."""

from collections.abc import Callable
from dataclasses import MISSING, FrozenInstanceError, dataclass, field, fields
from typing import Any, ClassVar, dataclass_transform


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Frozen:
    """A subclass behaves as with `@dataclass(frozen=True)`, and `replace` works on it.

    `dataclass` compiles six methods for each class, which was a sixth of a command's time. These
    are shared instead. They run more slowly, so they are not for what is made for each message.
    There is no `__post_init__`, and every field is an argument that may be given in order.
    """

    _names: ClassVar[tuple[str, ...]]
    _compared: ClassVar[tuple[str, ...]]
    _defaults: ClassVar[dict[str, Any]]  # of every field, with MISSING where there is none
    _factories: ClassVar[dict[str, Callable[[], Any]]]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.__doc__ = cls.__doc__ or cls.__name__  # or `dataclass` works out a signature
        own = fields(dataclass(init=False, eq=False, repr=False)(cls))  # type: ignore[arg-type]
        if hasattr(cls, "__post_init__") or any(not each.init or each.kw_only for each in own):
            raise TypeError(f"{cls.__name__} needs to be a dataclass")
        cls._names = tuple(each.name for each in own)
        cls._compared = tuple(each.name for each in own if each.compare)
        cls._defaults = {each.name: each.default for each in own}
        cls._factories = {f.name: f.default_factory for f in own if f.default_factory != MISSING}

    def __init__(self, *ordered: Any, **named: Any) -> None:
        given = dict(zip(self._names, ordered, strict=False), **named)
        values = vars(self)
        values |= self._defaults | given
        for name, factory in self._factories.items():
            if name not in given:
                values[name] = factory()
        if len(given) < len(ordered) + len(named) or len(values) > len(self._names):
            raise TypeError(f"{type(self).__name__} got an unknown or repeated argument")
        for name, value in values.items():
            if value is MISSING:
                raise TypeError(f"{type(self).__name__} needs the argument {name}")

    def __setattr__(self, name: str, value: object) -> None:
        raise FrozenInstanceError(f"cannot assign to field {name!r}")

    def __delattr__(self, name: str) -> None:
        raise FrozenInstanceError(f"cannot delete field {name!r}")

    def __eq__(self, other: object) -> bool:
        return other._values() == self._values() if type(other) is type(self) else NotImplemented

    def __hash__(self) -> int:
        return hash((type(self), self._values()))

    def __repr__(self) -> str:
        shown = (f.name for f in fields(self) if f.repr)  # type: ignore[arg-type]
        values = ", ".join(f"{name}={getattr(self, name)!r}" for name in shown)
        return f"{type(self).__name__}({values})"

    def _values(self) -> tuple[Any, ...]:
        return tuple(map(vars(self).__getitem__, self._compared))

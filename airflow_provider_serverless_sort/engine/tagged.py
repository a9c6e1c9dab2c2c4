"""Sends an object to workers when the receiver knows only its protocol, and not its class."""

import dataclasses
import functools
import sys
from typing import Any, Generic, TypeVar, cast

import msgspec

T = TypeVar("T", covariant=True)


@dataclasses.dataclass(frozen=True)
class Tagged(Generic[T]):
    """A dataclass as msgpack, with the name of its class. Unlike a pickle, it can run no code."""

    module: str
    name: str
    fields: bytes

    @staticmethod
    def of(value: Any) -> "Tagged[Any]":
        kind = type(value)
        return Tagged(kind.__module__, kind.__name__, msgspec.msgpack.encode(value))

    @functools.cached_property
    def value(self) -> T:
        """The object again. Its module must be imported already, as the job's `modules` are."""
        kind = getattr(sys.modules.get(self.module), self.name, None)
        if not dataclasses.is_dataclass(kind):
            raise TypeError(f"{self.module}.{self.name} is not a dataclass of this job's modules.")
        return cast(T, msgspec.msgpack.decode(self.fields, type=kind))

"""Pickling for workers that have the installed packages, but none of the user's own files."""

import functools
import io
import marshal
import pkgutil
import sys
import sysconfig
import threading
from pathlib import PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

_OUR_PACKAGE = __name__.partition(".")[0]
#: `from random import random` is a method of one of these. A copy would give every task the same numbers.
_SHARED_GENERATORS = {"Random": ("random", "_inst"), "RandomState": ("numpy.random.mtrand", "_rand")}

#: cloudpickle's list of modules to pickle by value belongs to the whole process.
_registry_lock = threading.RLock()


def dumps(value: object) -> bytes:
    """Functions and classes from a DAG file, or from any module that is not installed, go in whole."""
    with io.BytesIO() as file, _registry_lock:
        pickler = _Pickler(file)
        try:
            pickler.dump(value)
        finally:
            for module in pickler.registered:
                cloudpickle.unregister_pickle_by_value(module)
        return file.getvalue()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.registered: list[ModuleType] = []

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            # cloudpickle would drop the file's name, which a traceback needs.
            return marshal.loads, (marshal.dumps(value),)
        if home := _SHARED_GENERATORS.get(type(value).__name__):
            if value is getattr(sys.modules.get(home[0]), home[1], None):
                return pkgutil.resolve_name, (":".join(home),)
        elif isinstance(value, FunctionType | type | ModuleType):
            name = value.__name__ if isinstance(value, ModuleType) else value.__module__
            module = sys.modules.get(name)
            if module and _is_users(module) and name not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                self.registered.append(module)
        return super().reducer_override(value)


@functools.cache
def _is_users(module: ModuleType) -> bool:
    file = PurePath(getattr(module, "__file__", None) or "")
    return (
        file.suffix == ".py"
        and module.__name__.partition(".")[0] != _OUR_PACKAGE
        and {"site-packages", "dist-packages"}.isdisjoint(file.parts)
        and not file.is_relative_to(sysconfig.get_path("stdlib"))
    )

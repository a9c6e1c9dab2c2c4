"""Shortens the start of the interpreters that a job runs on this machine. Python imports it by its name.

Lithops imports its message queue and HTTP clients whatever the back end, which is over half of its start-up.
Here they load when first used. The task modules are imported before Lithops forks the calls, so only once.
"""

import contextlib
import gc
import os
import sys
from importlib import import_module
from types import ModuleType
from typing import Any


class _Deferred(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(import_module(self.__name__), name)


def _import(module: str, without: dict[str, Any]) -> None:
    sys.modules.update(without)
    try:
        import_module(module)
    finally:
        for name, stand_in in without.items():
            if sys.modules.get(name) is stand_in:
                del sys.modules[name]


def _prepare(modules: str, is_worker: bool) -> None:
    unused: dict[str, Any] = {name: _Deferred(name) for name in ("pika", "requests")}
    # Lithops can do without NumPy, and only the workers' tasks have a use for it.
    unused["numpy"] = None
    without = {name: stand_in for name, stand_in in unused.items() if name not in sys.modules}
    _import("lithops.worker" if is_worker else "lithops", without)
    if is_worker:
        # Programs that tasks start are none of our business.
        del os.environ["SERVERLESS_SORT_MODULES"], os.environ["PYTHONSAFEPATH"]
        for module in modules.split():
            import_module(module)


if _modules := os.environ.get("SERVERLESS_SORT_MODULES"):
    gc.disable()
    # An import that fails here fails again inside the call, from where the error reaches the coordinator.
    with contextlib.suppress(Exception):
        _prepare(_modules, is_worker="run_job" in sys.orig_argv)
    gc.freeze()
    gc.enable()

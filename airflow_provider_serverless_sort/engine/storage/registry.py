"""The stores that this process has opened."""

import os
import threading
from collections.abc import Hashable

from .access import Access
from .local import LocalStore, nearest_existing
from .paths import is_remote, locate
from .store import Store, Traffic

_stores: dict[Hashable, Store] = {}
_opening = threading.Lock()


def open_store(path: str, access: Access) -> Store:
    """The store that holds a normalised path. One object serves the whole process."""
    key: Hashable
    if is_remote(path):
        # The SDK reads these variables once, and a long-lived process may change them between jobs.
        variables = frozenset((name, os.environ[name]) for name in os.environ if name.startswith("AWS_"))
        key = (locate(path).root, access, variables)
    else:
        path = nearest_existing(path)
        try:
            key = os.stat(path).st_dev
        except FileNotFoundError:
            return open_store(path, access)
    if key not in _stores:
        with _opening:
            if key not in _stores:
                _stores[key] = _new_store(path, access)
    return _stores[key]


def total_traffic() -> Traffic:
    """The traffic of every store in this process."""
    return sum((store.traffic() for store in list(_stores.values())), Traffic())


def _new_store(path: str, access: Access) -> Store:
    if not is_remote(path):
        return LocalStore(path)
    from .bucket import BucketStore

    return BucketStore(locate(path), access)


def _forget() -> None:
    """A forked child must not share its parent's connections or locks."""
    global _opening
    _opening = threading.Lock()
    _stores.clear()


os.register_at_fork(after_in_child=_forget)

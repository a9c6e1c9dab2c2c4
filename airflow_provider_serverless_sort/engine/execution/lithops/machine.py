"""The cores and memory that this process may use, which in a container are not the machine's."""

import contextlib
import math
import os
from collections.abc import Iterator

_CGROUPS = "/sys/fs/cgroup"
_MEMBERSHIP = "/proc/self/cgroup"


def usable_cores(cgroups: str = _CGROUPS, membership: str = _MEMBERSHIP) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for folder in _groups("cpu", cgroups, membership):
        quota = _numbers(folder, "cpu.max") or [
            *_numbers(folder, "cpu.cfs_quota_us"),
            *_numbers(folder, "cpu.cfs_period_us"),
        ]
        if len(quota) == 2 and min(quota) > 0:
            cores = min(cores, math.ceil(quota[0] / quota[1]))
    return cores


def usable_memory(cgroups: str = _CGROUPS, membership: str = _MEMBERSHIP) -> int:
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for folder in _groups("memory", cgroups, membership):
        limits += _numbers(folder, "memory.max") or _numbers(folder, "memory.limit_in_bytes")
    return min(limits)


def _groups(controller: str, cgroups: str, membership: str) -> Iterator[str]:
    """This process's group and each one above it, in cgroup v1 and v2. A container sees only some."""
    for line in _text(membership).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            names = [name for name in path.split("/") if name]
            for depth in range(len(names) + 1):
                yield os.path.join(cgroups, controller if controllers else "", *names[:depth])


def _numbers(folder: str, name: str) -> list[int]:
    """The numbers in a control file, or an empty list if it is absent or says "max"."""
    words = _text(os.path.join(folder, name)).split()
    return [] if "max" in words else [int(word) for word in words]


def _text(path: str) -> str:
    with contextlib.suppress(OSError), open(path) as file:
        return file.read()
    return ""

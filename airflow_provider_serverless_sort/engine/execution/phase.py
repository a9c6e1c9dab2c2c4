"""A set of tasks as the caller describes it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

if TYPE_CHECKING:
    from .attempt import Context
    from .state import PhaseRun

S = TypeVar("S")
T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True, slots=True)
class Phase(Generic[S, T, R]):
    """Calls `task(context, shared, item)` for each item.

    `task` is a module-level function. Its arguments and result cross processes as msgpack, and are decoded
    by its type hints.
    """

    name: str
    task: Callable[["Context", S, T], R]
    shared: S
    items: Sequence[T]
    #: Whether a slow task may get a second attempt beside the first.
    speculative: bool = False
    #: Whether a later try of the job may take a result, and its folder, for the same shared value and item.
    resumable: bool = False
    #: If not, no task ever starts twice.
    retry: bool = True
    #: The most attempts of this phase at a time.
    slots: int | None = None
    #: A fed phase's tasks read `Context.feed`. Until the feed is sealed they give way to any other work.
    fed_by: "PhaseRun[Any, Any] | None" = None
    #: The share of `fed_by` that must have finished before they start. None waits for the seal.
    start_at: float | None = None
    #: Each task's amount of work, in any unit, so that a large task is not mistaken for a slow one.
    sizes: Sequence[float] | None = None

"""A data set's lazy plan: where its partitions come from, and the steps that they go through."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from ..engine.execution import Context
from ..engine.storage import Access, Inputs, PlannedOutput

if TYPE_CHECKING:
    from .running import ActionJob

#: Turns a split, which says where one partition is, into that partition's items.
Reader: TypeAlias = Callable[[Context, Any], Iterable[Any]]
Step: TypeAlias = Callable[[Context, Iterator[Any]], Iterable[Any]]
#: Consumes a partition, given its number, and returns the task's result.
Consumer: TypeAlias = Callable[[Context, int, Iterator[Any]], Any]


@dataclass(frozen=True, eq=False)
class Partitions:
    """Partitions that workers can read now."""

    read: Reader
    splits: Sequence[Any]
    files: tuple[InputFiles, ...] = ()

    def prepare(self, action: ActionJob) -> Partitions:
        return self


class Origin(Protocol):
    @property
    def files(self) -> tuple[InputFiles, ...]:
        """The input files that it depends on."""

    def prepare(self, action: ActionJob) -> Partitions:
        """Runs any earlier stages, such as a shuffle, and returns the partitions."""


class InputFiles(Origin, Protocol):
    """A source that reads files."""

    @property
    def paths(self) -> tuple[str, ...]: ...

    @property
    def modules(self) -> tuple[str, ...]:
        """The modules of the tasks that it runs itself, which workers must import."""

    def find(self, access: Access, output: PlannedOutput | None) -> Inputs:
        """Lists the files, once for each action."""


@dataclass(frozen=True)
class Branch:
    """Partitions and the steps to apply to each. A data set has one branch, and a union has several."""

    origin: Origin
    steps: tuple[Step, ...] = ()


def report_read(context: Context, share: float) -> None:
    """Reports reading as the first 80% of a task, so that a task that is slow afterwards gets a backup."""
    context.progress(0.8 * share)


def followed_by(branches: Iterable[Branch], step: Step) -> tuple[Branch, ...]:
    return tuple(Branch(branch.origin, (*branch.steps, step)) for branch in branches)


def files_of(branches: Iterable[Branch]) -> tuple[InputFiles, ...]:
    return tuple(dict.fromkeys(files for branch in branches for files in branch.origin.files))

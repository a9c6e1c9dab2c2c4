"""Measure a store, and choose the number of workers for an input."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from .. import engine
from .base import OnePathOperator, Path, Paths, keywords

if TYPE_CHECKING:
    from ..engine.environment import Environment


class ProfileCOSOperator(OnePathOperator):
    """Measure a store (IBM COS, S3 or a disk) from real workers, and save the profile for later sorts.

    Pushes `profile`, and with `input_path` also `optimal_p`, which a sort takes as `num_mappers` and
    `num_reducers`. Every argument is templated.

    :param path: a folder or prefix in the store. What is written there is removed again.
    :param input_path: the input to choose p for.
    :param worker_memory: MB for each worker; 2048.
    :param max_workers: the most workers to use, and the highest p.
    :param seconds: roughly how long to measure; 20.
    :param max_bytes: the most bytes to write while measuring.
    :param max_age: in days. A saved profile younger than this is used without measuring.
    :param profile_path: where profiles are kept, if not in the default place.
    :param prices: any of `gb_second`, `thousand_reads` and `thousand_writes`, in dollars.
    """

    def __init__(
        self,
        *,
        path: Path,
        input_path: Paths | None = None,
        worker_memory: int | str | None = None,
        max_workers: int | str | None = None,
        seconds: float | str | None = None,
        max_bytes: int | str | None = None,
        max_age: float | str | None = None,
        profile_path: Path | None = None,
        prices: Mapping[str, float | str] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.keep(locals())

    engine_fields = keywords(__init__)

    def run(self, arguments: dict[str, Any], environment: Environment) -> dict[str, Any]:
        result = engine.profile(**arguments, environment=environment)
        self.log.info("%s", result)
        return dict(result.summary())

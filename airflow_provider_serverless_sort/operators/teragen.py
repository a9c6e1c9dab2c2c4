"""Generate TeraSort's input."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .. import engine
from .base import OnePathOperator, Path, keyword_names
from .lineage import Transfer

if TYPE_CHECKING:
    from ..engine.environment import Environment


class TeraGenOperator(OnePathOperator):
    """Write TeraGen's 100-byte records, in parallel, as one file. Every argument is templated.

    :param output_path: One file, or with a final `/` a part for each task.
    :param rows: How many 100-byte records.
    :param layout: `text` (tab-separated), `gensort` (as `gensort -a` writes) or `hadoop`. Default: text.
    :param num_workers: How many workers. Default: by the size.
    :param worker_memory: MB for each worker. Default: 2048, or less to fit one local worker to a core.
    :param scratch_path: For temporary files. Default: a `_` folder beside the output.
    """

    def __init__(
        self,
        *,
        output_path: Path,
        rows: int | str,
        layout: str | None = None,
        num_workers: int | str | None = None,
        worker_memory: int | str | None = None,
        scratch_path: Path | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.store_arguments(locals())

    engine_fields = keyword_names(__init__)
    output_paths = ("output_path", "scratch_path")

    def call_engine(self, arguments: dict[str, Any], environment: Environment) -> dict[str, Any]:
        summary: dict[str, Any] = engine.teragen(**arguments, environment=environment).summary()
        self.transfer = Transfer((), summary["output_path"], summary["rows"], summary["bytes"])
        return summary

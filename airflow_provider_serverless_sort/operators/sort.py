"""The sort, as one task."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from airflow.sdk import get_current_context

from .. import engine
from ..engine.errors import EmptyInput
from ..report.headline import headline
from .base import InputOutputOperator, Key, Path, Paths, keywords
from .exceptions import AirflowSkipException
from .lineage import Transfer

if TYPE_CHECKING:
    from ..engine.environment import Environment


class ServerlessSortOperator(InputOutputOperator):
    """Sort a file, folder, glob or list of them on serverless workers. Every argument is templated.

    Pushes `output_path`, `parts`, `rows`, `invalid_rows`, `bytes`, `seconds`, `optimal_p`, `mappers`,
    `reducers`, `speculated` and `retried`.

    :param input_path: a local path, `s3://bucket/key` or `cos://region/bucket/key`.
    :param output_path: one file, or with a final `/` a folder of parts.
    :param key: a column's name or 0-based position, or a list of them. `"ts:desc"` reverses one.
    :param format: `csv`, `jsonl`, `parquet`, `lines` or `terasort`; inferred.
    :param delimiter: what separates fields; inferred.
    :param header: whether the table has a header; inferred.
    :param escape: the character that escapes a quote; inferred.
    :param decimal: the decimal mark; inferred.
    :param encoding: the input's encoding, needed for UTF-16.
    :param null_values: further spellings of a missing value.
    :param dtypes: types by column: `number`, `text`, `datetime`, a `strptime` pattern or a NumPy dtype.
    :param invalid: for a value that is not of its column's type, `error` (the default) or `last`.
    :param unique_by: keep only the first row for each value of these leading keys.
    :param output_format: by default what the output's extension says, or else the input's.
    :param compression: of the output; by default what its extension says.
    :param part_size: MB in each file of an output folder.
    :param row_group_size: rows in each Parquet row group.
    :param on_empty: `skip` skips the task when there are no input files or no rows.
    :param num_mappers: by default, the model's p.
    :param num_reducers: by default, the model's p.
    :param max_workers: the highest p, and the most workers at once.
    :param worker_memory: MB for each worker; 2048.
    :param granularity: MB of input read at a time; 64.
    :param speculative_map: back up slow mappers; on.
    :param speculative_reduce: back up slow reducers; on.
    :param asynchronous: start reducers before the last mapper ends; on.
    :param reduce_start: the share of mappers that finish before reducers start; 0.15.
    :param segment_ranges: boundary keys, as a list or a file, in place of sampling.
    :param scratch_path: where the shuffle goes; by default a hidden folder beside the output.
    :param profile_path: where profiles are kept, if not in the default place.
    :param prices: any of `gb_second`, `thousand_reads` and `thousand_writes`, in dollars.
    :param job_id: runs with the same id resume each other; by default, one for each task instance.
    """

    #: The report's tab is shown on tasks with this name, which subclasses inherit.
    custom_operator_name = "ServerlessSortOperator"
    on_empty: str | None

    def __init__(
        self,
        *,
        input_path: Paths,
        output_path: Path,
        key: Key | None = None,
        format: str | None = None,
        delimiter: str | None = None,
        header: bool | str | None = None,
        escape: str | None = None,
        decimal: str | None = None,
        encoding: str | None = None,
        null_values: str | Sequence[str] | None = None,
        dtypes: Mapping[str | int, Any] | None = None,
        invalid: str | None = None,
        unique_by: Key | None = None,
        output_format: str | None = None,
        compression: str | None = None,
        part_size: float | str | None = None,
        row_group_size: int | str | None = None,
        on_empty: str | None = None,
        num_mappers: int | str | None = None,
        num_reducers: int | str | None = None,
        max_workers: int | str | None = None,
        worker_memory: int | str | None = None,
        granularity: float | str | None = None,
        speculative_map: bool | str | None = None,
        speculative_reduce: bool | str | None = None,
        asynchronous: bool | str | None = None,
        reduce_start: float | str | None = None,
        segment_ranges: Path | Sequence[Any] | None = None,
        scratch_path: Path | None = None,
        profile_path: Path | None = None,
        prices: Mapping[str, float | str] | None = None,
        job_id: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.keep(locals())

    engine_fields = keywords(__init__)

    def run(self, arguments: dict[str, Any], environment: Environment) -> dict[str, Any]:
        try:
            result = engine.sort(**arguments, environment=environment)
        except EmptyInput as error:
            if self.on_empty == "skip":
                raise AirflowSkipException(str(error)) from None
            raise
        self.log.info("%s", headline(result))
        inputs = [entry.path for entry in result.inputs]
        self.transfer = Transfer(inputs, result.output_path, result.rows, result.bytes)
        if self.do_xcom_push:
            from ..report.run import XCOM_KEY, describe

            get_current_context()["ti"].xcom_push(XCOM_KEY, describe(result).to_json())
        return dict(result.summary())

"""Telling Airflow's assets and OpenLineage what a task read and wrote."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from airflow.sdk import Asset, AssetAlias

if TYPE_CHECKING:
    from airflow.sdk import Context

#: With more input files than this, lineage names their folders instead.
_MOST_DATASETS = 100


class Transfer(NamedTuple):
    """What a task read and wrote, as absolute paths or URLs."""

    inputs: Sequence[str] = ()
    output: str | None = None
    rows: int | None = None
    bytes: int | None = None


def update_asset_events(transfer: Transfer, outlets: Iterable[object], context: Context) -> None:
    """Put the output's path, rows and bytes on the event of each outlet. An alias resolves to the output."""
    if transfer.output is None:
        return
    extra: dict[str, Any] = {"output_path": transfer.output, "rows": transfer.rows, "bytes": transfer.bytes}
    for outlet in outlets:
        if isinstance(outlet, Asset):
            context["outlet_events"][outlet].extra.update(extra)
        elif isinstance(outlet, AssetAlias):
            uri = transfer.output if "://" in transfer.output else f"file://{transfer.output}"
            context["outlet_events"][outlet].add(Asset(uri), extra)


def operator_lineage(transfer: Transfer | None) -> Any:
    """Only the OpenLineage provider calls this, so it is installed."""
    from airflow.providers.openlineage.extractors import OperatorLineage
    from openlineage.client.event_v2 import InputDataset, OutputDataset
    from openlineage.client.facet_v2 import output_statistics_output_dataset as statistics

    lineage: Any = OperatorLineage()
    if transfer is None:
        return lineage
    inputs = transfer.inputs
    if len(inputs) > _MOST_DATASETS:
        inputs = sorted({path.rpartition("/")[0] for path in inputs})
    lineage.inputs = [InputDataset(*_dataset(path)) for path in inputs]
    if transfer.output:
        written = statistics.OutputStatisticsOutputDatasetFacet(rowCount=transfer.rows, size=transfer.bytes)
        lineage.outputs = [
            OutputDataset(*_dataset(transfer.output), outputFacets={"outputStatistics": written})
        ]
    return lineage


def _dataset(path: str) -> tuple[str, str]:
    """OpenLineage's namespace and name: the bucket and the key, or `file` and the path."""
    scheme, remote, location = path.rstrip("/").partition("://")
    if not remote:
        return "file", path.rstrip("/") or "/"
    if scheme == "cos":
        location = location.partition("/")[2]
    bucket, _, key = location.partition("/")
    return f"{scheme}://{bucket}", key or "/"

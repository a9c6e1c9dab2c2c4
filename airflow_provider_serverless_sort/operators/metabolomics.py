"""The steps on either side of the sort in a metabolite annotation. They need the extra `[metabolomics]`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .. import metabolomics
from .base import InputOutputOperator, Path, keywords
from .lineage import Transfer

if TYPE_CHECKING:
    from ..engine.environment import Environment


class ImzMLToPeaksOperator(InputOutputOperator):
    """Turn a centroided imzML data set into a Parquet table of `x`, `y`, `mz` and `intensity`.

    Pushes `output_path`, `rows`, `bytes`, `pixels`, `polarity` and `seconds`. Every argument is templated.

    :param imzml_path: the `.imzML` file, continuous or processed.
    :param output_path: the folder for the table's parts.
    :param ibd_path: the `.ibd` file; by default, the one beside the imzML.
    :param verify_checksum: check the `.ibd` against the checksum that the imzML declares; on.
    :param num_workers: by default, it follows the size.
    :param worker_memory: MB for each worker; 2048.
    :param scratch_path: by default, a hidden folder beside the output.
    """

    def __init__(
        self,
        *,
        imzml_path: Path,
        output_path: Path,
        ibd_path: Path | None = None,
        verify_checksum: bool | str | None = None,
        num_workers: int | str | None = None,
        worker_memory: int | str | None = None,
        scratch_path: Path | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.keep(locals())

    engine_fields = keywords(__init__)

    def run(self, arguments: dict[str, Any], environment: Environment) -> dict[str, Any]:
        result = metabolomics.imzml_to_peaks(**arguments, environment=environment)
        self.transfer = Transfer(result.inputs, result.output_path, result.rows, result.bytes)
        return result.summary()


class AnnotateOperator(InputOutputOperator):
    """Search sorted peaks for the ions of a formula list, and write annotations, images and a report.

    Pushes the counts `fdr_5`, `fdr_10` and `fdr_20`, with `output_path`, `annotations_path`, `images_path`,
    `report_path`, `polarity`, `formulas`, `rejected_formulas`, `ions`, `rows`, `seconds` and
    `stage_seconds`. Every argument is templated.

    :param peaks_path: the peaks table, sorted by `mz`.
    :param formulas_path: one formula a line, or a table with a `formula` column.
    :param output_path: the folder for the results.
    :param polarity: `positive` or `negative`; needed when the data set declares neither.
    :param adducts: by default +H, +Na and +K in positive mode, and -H and +Cl in negative.
    :param ppm: how far a peak may be from its theoretical m/z; 3.
    :param resolving_power: the instrument's, at m/z 200; 140,000.
    :param encoding: the formula list's; UTF-8.
    :param num_workers: by default, it follows the size.
    :param worker_memory: MB for each worker; 2048.
    :param scratch_path: by default, a hidden folder among the results.
    """

    def __init__(
        self,
        *,
        peaks_path: Path,
        formulas_path: Path,
        output_path: Path,
        polarity: str | None = None,
        adducts: str | Sequence[str] | None = None,
        ppm: float | str | None = None,
        resolving_power: float | str | None = None,
        encoding: str | None = None,
        num_workers: int | str | None = None,
        worker_memory: int | str | None = None,
        scratch_path: Path | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.keep(locals())

    engine_fields = keywords(__init__)

    def run(self, arguments: dict[str, Any], environment: Environment) -> dict[str, Any]:
        from ..engine.storage import normalise

        result = metabolomics.annotate(**arguments, environment=environment)
        inputs = [normalise(arguments[name]) for name in ("peaks_path", "formulas_path")]
        self.transfer = Transfer(inputs, result.annotations_path, result.rows)
        return result.summary()

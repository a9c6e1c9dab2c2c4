"""`serverless-sort annotate`."""

from argparse import ArgumentParser
from typing import Any

from .. import metabolomics
from ..engine.environment import Environment
from ..report.units import counted, duration
from .arguments import add_memory
from .outcome import Outcome


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("imzml_path", metavar="IMZML", help="a centroided data set, with its .ibd beside it")
    add("formulas_path", metavar="FORMULAS", help="one formula a line, or a table with a formula column")
    add("output_path", metavar="OUTPUT_DIR", help="the folder for annotations, images and the report")
    add("--polarity", metavar="{positive,negative}", help="needed when the data set declares neither")
    add(
        "--adducts", action="append", metavar="LIST", help="such as +H,+NH4; with a minus first, --adducts=-H"
    )
    add("--ppm", help="how far a peak may be from its theoretical m/z (default 3)")
    add("--resolving-power", metavar="R", help="the instrument's, at m/z 200 (default 140000)")
    add("--encoding", help="of the formula list (default UTF-8)")
    add("--ibd-path", metavar="PATH", help="default: beside the imzML")
    add("--no-verify-checksum", dest="verify_checksum", action="store_false", help="skip the .ibd's checksum")
    add("--segments", metavar="N", help="how many the sort makes; default: the model's p")
    add("--workers", dest="num_workers", metavar="N", help="default: by the size")
    add("--scratch-path", metavar="PATH", help="default: a hidden folder in OUTPUT_DIR")
    add_memory(parser)


def run(options: dict[str, Any], environment: Environment) -> Outcome:
    result = metabolomics.annotate_imzml(**options, environment=environment)
    return Outcome(
        result.summary(),
        f"Searched {counted(result.ions, 'ion')} of {counted(result.formulas, 'formula')} in "
        f"{duration(result.seconds)}: {result.fdr_5:,} at 5% FDR, {result.fdr_10:,} at 10% and "
        f"{result.fdr_20:,} at 20%.\n{result.annotations_path}\n{result.report_path}",
    )

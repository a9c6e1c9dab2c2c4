"""The arguments of the metabolomics functions. Importing them needs none of the optional libraries."""

from ..engine.options import MAX_TASKS, Options, required, whole_number
from ..engine.options.groups import ScratchOptions, WorkerCountOptions
from ..engine.options.kinds import Number, OnePath, Strings, Switch, Text, Whole, Word


class StepOptions(WorkerCountOptions, ScratchOptions):
    def check(self) -> None:
        super().check()
        whole_number("worker_memory", self.worker_memory or 512, least=512, most=1 << 20)
        whole_number("num_workers", self.num_workers or 1, most=MAX_TASKS)


class ImzMLOptions(Options):
    heading = "data set"
    imzml_path: OnePath[str] = required(
        OnePath("The `.imzML` file of a centroided data set.", metavar="IMZML"), kw_only=False
    )
    ibd_path: OnePath[str | None] = OnePath("The `.ibd` file. Default: the one beside the imzML.")
    verify_checksum: Switch[bool] = Switch(
        "Check an `.ibd` of up to 8 GiB against its declared checksum.", default=True
    )


class SearchOptions(Options):
    heading = "search"
    formulas_path: OnePath[str] = required(
        OnePath("One formula a line, or a table with a `formula` column.", metavar="FORMULAS"), kw_only=False
    )
    output_path: OnePath[str] = required(
        OnePath("The folder for annotations, images and the report.", metavar="OUTPUT_DIR"), kw_only=False
    )
    polarity: Word[str | None] = Word(
        "`positive` or `negative`. Default: what the data set declares.", choices=("positive", "negative")
    )
    adducts: Strings = Strings(
        "Such as `+H, +NH4`; at a shell, write `--adducts=-H`. Default: `+H +Na +K`, or `-H +Cl`.", default=()
    )
    ppm: Number[float] = Number("How far a peak may be from its m/z.", default=3.0, least=0.01, most=100)
    resolving_power: Number[float] = Number(
        "The instrument's, at m/z 200.", default=140_000, least=1_000, most=10_000_000, metavar="R"
    )
    encoding: Text[str] = Text("The formula list's encoding.", default="utf-8")


class PeaksOptions(StepOptions, ImzMLOptions):
    output_path: OnePath[str] = required(OnePath("The folder for the table's parts."), kw_only=False)


class _SortedPeaksOptions(Options):
    peaks_path: OnePath[str] = required(OnePath("The peaks table, sorted by `mz`."), kw_only=False)


class AnnotateOptions(StepOptions, SearchOptions, _SortedPeaksOptions):
    pass


class ChainOptions(StepOptions, SearchOptions, ImzMLOptions):
    segments: Whole[int | None] = Whole("The sort's reducers. Default: the model's p.", most=MAX_TASKS)

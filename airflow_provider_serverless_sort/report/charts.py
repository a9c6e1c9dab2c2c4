"""The charts of a sort's report."""

from collections.abc import Sequence
from itertools import groupby

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from .sort_report import Bar, SortReport

_WIDTH = 10.3
_BLUE = "#2f74c0"
_GREEN = "#2a9d78"
_ORANGE = "#f08a1d"
_GREY = "#7d8896"

#: What an interval of a bar can mean, in the order of drawing.
_COLOURS = {
    "starting": "#d9dee4",
    "map": _BLUE,
    "prefetching": "#b5e2d3",
    "reduce": _GREEN,
    "other work": "#8a6fc4",
    "stopped": _GREY,
    "failed or lost": "#d1344b",
    "backup": _ORANGE,
}
_RARE = ("backup", "stopped", "failed or lost")


def timeline(bars: Sequence[Bar]) -> Figure:
    """A row for each attempt, grouped by phase and task.

    With thousands of rows, the ordinary ones merge into an outline and the rare ones keep a visible width.
    """
    phases = list(dict.fromkeys(bar.phase for bar in sorted(bars, key=lambda bar: bar.launched)))
    rows = sorted(bars, key=lambda bar: (phases.index(bar.phase), bar.task, bar.launched))
    inches = min(5.0, 0.3 + 0.17 * len(rows))
    figure, axes = _chart(_WIDTH, inches + 0.9, "seconds", "")
    points = inches * 72 / len(rows)
    intervals: dict[str, list[tuple[int, float, float]]] = {kind: [] for kind in _COLOURS}
    mapped = max((bar.ended for bar in bars if (bar.phase, bar.outcome) == ("map", "done")), default=0)
    for row, bar in enumerate(rows):
        working = min(max(bar.started, mapped), bar.ended) if bar.phase == "reduce" else bar.started
        intervals["starting"].append((row, bar.launched, bar.started))
        intervals["prefetching"].append((row, bar.started, working))
        # An attempt that ended before its real work began is coloured whole by how it ended.
        early = working == bar.ended and bar.outcome != "done"
        intervals[_kind(bar)].append((row, bar.launched if early else working, bar.ended))
    legend = []
    for kind, colour in _COLOURS.items():
        if drawn := [interval for interval in intervals[kind] if interval[2] > interval[1]]:
            width = max(min(0.75 * points, 10), 1.6 if kind in _RARE else min(1.5 * points, 0.8))
            heights, starts, ends = zip(*drawn, strict=True)
            axes.hlines(heights, starts, ends, colors=colour, linewidth=width, capstyle="butt")
            legend.append(Line2D([], [], color=colour, linewidth=7, solid_capstyle="butt", label=kind))
    _label_phases(axes, rows)
    axes.set_xlim(left=0)
    axes.set_ylim(len(rows) - 0.4 + len(rows) / 100, -0.6 - len(rows) / 100)
    axes.grid(axis="x", color="#edf0f3")
    if legend:
        figure.legend(handles=legend, loc="outside upper center", ncols=8, frameon=False, handlelength=1.2)
    return figure


def segment_sizes(sizes: Sequence[int]) -> Figure:
    figure, axes = _chart(_WIDTH, 2.2, "reducer", "")
    if len(sizes) <= 100:
        axes.bar(range(len(sizes)), sizes, color=_GREEN)
    else:
        axes.stairs(sizes, color=_GREEN, fill=True)
    axes.axhline(sum(sizes) / len(sizes), color="#1c2530", linewidth=0.8, linestyle="--")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.yaxis.set_major_formatter(EngFormatter(unit="B"))
    return figure


def model_curve(report: SortReport) -> Figure:
    figure, axes = _chart(_WIDTH, 2.8, "workers (p)", "seconds")
    workers, seconds = zip(*report.curve, strict=True)
    axes.plot(workers, seconds, color=_BLUE, marker="o" if len(workers) < 25 else "", label="predicted")
    axes.axvline(report.optimal_p, color=_GREY, linestyle="--", label=f"best p = {report.optimal_p:,}")
    axes.plot(report.mappers, report.seconds, "D", color=_ORANGE, markersize=8, label="this run")
    # The curve rises steeply at both ends, which would flatten the part that matters.
    axes.set_ylim(0, 1.15 * max(report.seconds, min(max(seconds), 4 * min(seconds)), 0.001))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return figure


def _kind(bar: Bar) -> str:
    if bar.outcome in ("failed", "lost"):
        return "failed or lost"
    if bar.backup:
        return "backup"
    if bar.outcome != "done":
        return "stopped"
    return bar.phase if bar.phase in ("map", "reduce") else "other work"


def _label_phases(axes: Axes, rows: Sequence[Bar]) -> None:
    middles = []
    labels = []
    first = 0
    for phase, group in groupby(rows, key=lambda bar: bar.phase):
        tasks = [bar.task for bar in group]
        if first:
            axes.axhline(first - 0.5, color="#c5ccd4", linewidth=0.6)
        middles.append(first + (len(tasks) - 1) / 2)
        labels.append(f"{phase} ({len(set(tasks)):,})")
        first += len(tasks)
    axes.set_yticks(middles, labels, parse_math=False)
    axes.tick_params(axis="y", length=0)


def _chart(width: float, height: float, across: str, up: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(width, height), layout="constrained")
    axes = figure.add_subplot(xlabel=across, ylabel=up, axisbelow=True)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes

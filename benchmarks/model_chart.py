"""Draw and tabulate a sweep: `python -m benchmarks.model_chart RESULTS.json`."""

import argparse
from pathlib import Path
from statistics import median
from typing import NamedTuple

from matplotlib.figure import Figure

from .model_sweep import MB, SWEEPS, load

IMAGE = Path(__file__).parents[1] / "docs" / "images" / "model.png"
TITLES = {
    "disk": "Local disk",
    "minio": "MinIO",
    "bandwidth": "Short of bandwidth",
    "requests": "Short of requests",
}


class Curve(NamedTuple):
    """Seconds by p."""

    measured: dict
    predicted: dict
    chosen: int


def curve_of(sorts):
    counts = sorted({sort["p"] for sort in sorts})
    measured = {p: median(sort["seconds"] for sort in sorts if sort["p"] == p) for p in counts}
    predicted = {sort["p"]: sort["forecast"]["seconds"] for sort in sorts}
    return Curve(measured, {p: predicted[p] for p in counts}, sorts[0]["forecast"]["optimal_p"])


def draw(stores, path):
    figure = Figure(figsize=(11, 3.4), layout="constrained")
    for axes, (name, store) in zip(
        figure.subplots(1, len(stores), squeeze=False)[0], stores.items(), strict=True
    ):
        for colour, (size, sorts) in zip(("#d9a520", "#1f6feb"), store["sizes"].items(), strict=False):
            measured, predicted, chosen = curve_of(sorts)
            axes.plot(list(predicted), list(predicted.values()), color=colour, label=f"{size} MB")
            axes.plot(list(measured), list(measured.values()), "o", color=colour, markersize=4)
            axes.plot(chosen, measured[chosen], "o", color="black", fillstyle="none", markersize=11)
        axes.set(title=TITLES[name], xlabel="p", xticks=list(measured), ylim=(0, None))
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False, loc="lower center", ncols=2, fontsize=8)
    figure.supylabel("Seconds", size=10)
    figure.supxlabel("Lines are predicted, dots are measured, and a ring marks the model's choice.", size=10)
    figure.savefig(path, dpi=110)


def sweep_rows(stores):
    yield (
        "Store",
        "MB",
        "Chosen p",
        "Best p",
        "Over the best",
        "Predicted",
        "Measured",
        "Error",
        "Worst p's error",
    )
    for name, store in stores.items():
        for size, sorts in store["sizes"].items():
            measured, predicted, chosen = curve_of(sorts)
            best, errors = (
                min(measured, key=measured.get),
                {p: predicted[p] / measured[p] - 1 for p in measured},
            )
            yield (
                *(TITLES[name], size, chosen, best, f"{measured[chosen] / measured[best] - 1:.1%}"),
                *(f"{predicted[chosen]:.2f} s", f"{measured[chosen]:.2f} s"),
                *(f"{errors[chosen]:+.0%}", f"{max(errors.values(), key=abs):+.0%}"),
            )


def profile_rows(stores):
    yield "Store", "Limit", "Set", "Found for reads", "For writes"
    for name, store in stores.items():
        shape = SWEEPS[name].shape
        limits = shape and {
            "bandwidth": ("MB/s a worker", shape.worker_bandwidth, MB),
            "total_bandwidth": ("MB/s in all", shape.total_bandwidth, MB),
            "request_rate": ("requests/s", shape.request_rate, 1),
        }
        for field, (label, known, unit) in (limits or {}).items():
            found = [store["profile"]["store"][direction][field] for direction in ("read", "write")]
            if known < float("inf"):
                yield TITLES[name], label, f"{known / unit:g}", *(f"{one / unit:.1f}" for one in found)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("json", type=Path, help="results written by benchmarks.model_sweep")
    parser.add_argument("--output", type=Path, default=IMAGE)
    arguments = parser.parse_args()
    stored = load(arguments.json)
    stores = {name: stored[name] for name in SWEEPS if name in stored}
    draw(stores, arguments.output)
    for head, *rows in sweep_rows(stores), profile_rows(stores):
        print(
            *(f"| {' | '.join(map(str, row))} |" for row in [head, ["---"] * len(head), *rows]), "", sep="\n"
        )


if __name__ == "__main__":
    main()

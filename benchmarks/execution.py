"""What backups, overlap and a lost worker do to a real sort's time. The figures are in docs/faults.md.

python -m benchmarks.execution stragglers [none map reduce both] [--off]
python -m benchmarks.execution overlap [mild strong]
python -m benchmarks.execution local FOLDER
"""

import argparse
import filecmp
import hashlib
import signal
import statistics
import tempfile
import threading
import time
from pathlib import Path

import psutil

from airflow_provider_serverless_sort import engine
from tests.support.shaped_store import Shape, ShapedStore, Stall

TERA = {"key": 0, "format": "csv", "delimiter": "\t", "header": False}
TASKS = 20
SLOTS = 24
ROWS = 1_600_000
LATENCY = 0.02
BANDWIDTH = 1.2e6

# The first two workers to begin a phase sleep before each of that phase's reads and writes.
SLOW_MAPPERS = Stall(10, r"GET bucket/in|PUT .*-map/", trigger=r"GET bucket/in", victims=TASKS // 10)
SLOW_REDUCERS = Stall(
    10, r"GET .*(-map/|/index)|(PUT|POST) .*part-", trigger=r"GET .*/index", victims=TASKS // 10
)
STRAGGLERS = {
    "none": (),
    "map": (SLOW_MAPPERS,),
    "reduce": (SLOW_REDUCERS,),
    "both": (SLOW_MAPPERS, SLOW_REDUCERS),
}
# Mild: a fifth of the mappers wait 1 s before each read, and a fifth 2 s. Strong: a fifth wait 4 s.
UNEVEN = {
    "mild": tuple(Stall(1, "GET bucket/in", trigger="GET bucket/in", victims=count) for count in (4, 8)),
    "strong": (Stall(4, "GET bucket/in", trigger="GET bucket/in", victims=4),),
}


def shaped_sort(label: str, stalls: tuple[Stall, ...], **options) -> None:
    with tempfile.TemporaryDirectory() as folder:
        engine.teragen(f"{folder}/in", rows=ROWS)
        data = Path(folder, "in").read_bytes()
    with ShapedStore(Shape(latency=LATENCY, worker_bandwidth=BANDWIDTH, stalls=stalls)) as store:
        store.put("s3://bucket/in", data)
        result = engine.sort(
            "s3://bucket/in",
            "s3://bucket/out/",
            environment=store.environment(workers=SLOTS),
            num_mappers=TASKS,
            num_reducers=TASKS,
            granularity=1,
            **TERA,
            **options,
        )
        output = b"".join(store.get(part) for part in result.parts)
    expected = b"".join(sorted(data.splitlines(keepends=True), key=lambda line: line.partition(b"\t")[0]))
    assert hashlib.sha256(output).digest() == hashlib.sha256(expected).digest()
    record = result.record
    backups = sum(a.ended - a.started for a in record.attempts if a.backup and a.started is not None)
    print(
        f"{label}: {result.seconds:.1f} s, {record.worker_seconds:.0f} worker-seconds, "
        f"{result.speculated} backups running for {backups:.0f} s, {result.retried} retries",
        flush=True,
    )


def stragglers(cases: list[str], speculate: bool) -> None:
    for case in cases or STRAGGLERS:
        label = f"stragglers in {case}, speculation {'on' if speculate else 'off'}"
        shaped_sort(label, STRAGGLERS[case], speculative_map=speculate, speculative_reduce=speculate)


def overlap(cases: list[str]) -> None:
    for case in cases or UNEVEN:
        for on in (True, False):
            label = f"{case} unevenness, overlap {'on' if on else 'off'}"
            shaped_sort(label, UNEVEN[case], asynchronous=on, speculative_map=False)


def local(folder: Path) -> None:
    """On 2 GB: the cost of overlap, and of a worker that is killed or suspended."""
    source, reference, output = folder / "tera", folder / "reference", folder / "output"
    engine.teragen(source, rows=20_000_000)
    engine.sort(source, reference, **TERA)

    def timed(**options):
        output.unlink(missing_ok=True)
        result = engine.sort(source, output, **TERA, **options)
        assert filecmp.cmp(reference, output, shallow=False)
        return result

    times = {True: [], False: []}
    for on in [True, False, False, True] * 3:
        times[on].append(timed(asynchronous=on).seconds)
    for on, seconds in times.items():
        print(f"overlap {on}: {statistics.median(seconds):.2f} s of {sorted(round(s, 2) for s in seconds)}")
    for phase in ("map", "reduce"):
        for fault in (signal.SIGKILL, signal.SIGSTOP):
            result = timed(environment=engine.Environment(on_progress=_strike_once(phase, fault)))
            assert result.retried + result.speculated, "The signal came too late."
            print(f"{fault.name} in {phase}: {result.seconds:.2f} s, {result.retried} retried", flush=True)
    for path in (source, reference, output):
        path.unlink()


def _strike_once(phase: str, fault: signal.Signals):
    """A progress callback that signals a worker early in a phase's work."""
    armed = threading.Event()

    def strike():
        time.sleep(0.6 if phase == "map" else 0.25)
        family = psutil.Process().children(recursive=True)
        next(process for process in family if not process.children()).send_signal(fault)

    def on_progress(progress):
        if progress.phase == phase and not armed.is_set():
            armed.set()
            threading.Thread(target=strike).start()

    return on_progress


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=["stragglers", "overlap", "local"])
    parser.add_argument("arguments", nargs="*")
    parser.add_argument("--off", action="store_true", help="without speculation")
    given = parser.parse_args()
    if given.experiment == "stragglers":
        stragglers(given.arguments, not given.off)
    elif given.experiment == "overlap":
        overlap(given.arguments)
    else:
        local(Path(*given.arguments))


if __name__ == "__main__":
    main()

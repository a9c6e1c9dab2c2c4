"""The benchmarks' inputs: seeded, written a batch at a time, and kept in the data folder."""

import gzip
import shutil
import subprocess
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
import polars as pl

BATCH_ROWS = 500_000
ISO_TIME = "%Y-%m-%dT%H:%M:%S%.3f"
YEAR_START_MS = 1_767_225_600_000
COUNTRIES = "US IN BR DE GB FR JP ES IT CA MX AU NL PL SE TR KR ID AR ZA NG EG NO FI DK PT IE NZ CL CH"


@cache
def words(count, letters="bcdfghjklmnprstvz", vowels="aeiou"):
    """Pronounceable words of two to four syllables."""
    rng = np.random.default_rng(count)
    syllables = rng.choice([letter + vowel for letter in letters for vowel in vowels], (count, 4)).tolist()
    return ["".join(row[:size]) for row, size in zip(syllables, rng.integers(2, 5, count), strict=True)]


def pick(rng, values, rows, skew=0.0):
    """`rows` draws from `values`, the nth with a weight of n ** -skew."""
    weights = np.arange(1, len(values) + 1) ** -float(skew)
    return pl.Series(values).gather(rng.choice(len(values), rows, p=weights / weights.sum()))


def digits(rng, low, high, rows):
    return pl.Series(rng.integers(low, high, rows)).cast(pl.String)


def times(milliseconds):
    return pl.Series(YEAR_START_MS + milliseconds).cast(pl.Datetime("ms")).dt.to_string(ISO_TIME)


def peaks(rng, first, rows):
    return {
        "pixel": (np.arange(first, first + rows) // 500).astype(np.int32),
        "mz": rng.uniform(100, 1100, rows).round(5),
        "intensity": rng.lognormal(6, 1.5, rows).round(2),
    }


def events(rng, first, rows):
    comments = ["", "ok", "late, again", 'said "fine"', "two\nlines", "no answer", "call back, then\nclose"]
    return {
        "id": np.arange(first, first + rows),
        "time": times(rng.integers(0, 365 * 86_400_000, rows)),
        "country": pick(rng, COUNTRIES.split(), rows, skew=1.3),
        "user": rng.integers(1, 2_000_000, rows),
        "action": pick(rng, ["view", "click", "search", "cart", "buy", "refund"], rows, skew=1),
        "url": "https://shop.example.com/products/"
        + pick(rng, words(2000), rows, skew=1)
        + "/"
        + digits(rng, 0, 10**6, rows),
        "device": pick(rng, ["phone", "desktop", "tablet", "tv"], rows, skew=1),
        "status": pick(rng, [200, 304, 404, 500], rows, skew=3),
        "amount": rng.lognormal(3, 1, rows).round(2),
        "session": "s-" + digits(rng, 10**17, 10**18, rows),
        "latency": rng.integers(1, 3000, rows),
        "returning": rng.random(rows) < 0.4,
        "comment": pick(rng, [comment or None for comment in comments], rows, skew=1),
    }


def wide(rng, first, rows):
    columns = {f"sensor_{n}": rng.normal(0, 50, rows).round(3) for n in range(63)}
    names = list(columns)
    columns["serial"] = rng.integers(-(10**12), 10**12, rows)
    return {name: columns[name] for name in [*names[:47], "serial", *names[47:]]}


def people(rng, first, rows):
    def names(count):
        return pick(
            rng, [word.title() for word in words(count, "bcçdfglłmnñrsštvz", "aeiouéöå")], rows, skew=0.8
        )

    return {
        "customer": np.arange(first, first + rows),
        "given_name": names(3000),
        "surname": names(60_000),
        "street": names(9000) + " " + digits(rng, 1, 300, rows) + "; floor " + digits(rng, 0, 9, rows),
        "town": names(800),
        "phone": "+00 " + digits(rng, 10**8, 10**9, rows),
        "born": pl.Series(rng.integers(-9000, 13_000, rows).astype(np.int32)).cast(pl.Date),
    }


def logs(rng, first, rows):
    delay = np.where(rng.random(rows) < 0.02, rng.integers(0, 600_000, rows), 0)
    return {
        "time": times(np.arange(first, first + rows) * 7 - delay),
        "level": pick(rng, ["INFO", "DEBUG", "WARN", "ERROR"], rows, skew=2),
        "host": "node-" + digits(rng, 0, 400, rows),
        "request": rng.integers(0, 10**15, rows),
        "message": pick(rng, words(500), rows, skew=1)
        + " finished "
        + pick(rng, words(2000), rows)
        + " in "
        + digits(rng, 1, 5000, rows)
        + " ms",
    }


def batches(table, rows):
    rng = np.random.default_rng(2027)
    for first in range(0, rows, BATCH_ROWS):
        yield pl.DataFrame(table(rng, first, min(BATCH_ROWS, rows - first)))


def write_csv(table, rows, path, separator=",", quote_style="necessary", line_end="\n"):
    with path.open("wb") as file:
        for number, batch in enumerate(batches(table, rows)):
            batch.write_csv(
                file,
                include_header=number == 0,
                separator=separator,
                quote_style=quote_style,
                line_terminator=line_end,
            )


def write_jsonl(table, rows, path):
    with path.open("wb") as file:
        for batch in batches(table, rows):
            batch.write_ndjson(file)


def write_parquet(table, rows, path):
    pl.concat(batches(table, rows)).write_parquet(path, compression="zstd", row_group_size=2**20)


def write_gzipped_files(table, rows, files, path):
    path.mkdir()
    pieces = (piece for batch in batches(table, rows) for piece in batch.iter_slices(rows // files))
    for number, piece in enumerate(pieces):
        (path / f"{number:04}.csv.gz").write_bytes(gzip.compress(piece.write_csv().encode(), 6, mtime=0))


def write_tiny_groups(table, rows, path):
    import pyarrow.parquet as pq

    pq.write_table(pl.concat(batches(table, rows)).to_arrow(), path, row_group_size=10, compression="zstd")


def write_gzipped(table, rows, path):
    with gzip.GzipFile(path, "wb", 6, mtime=0) as file:
        for number, batch in enumerate(batches(table, rows)):
            file.write(batch.write_csv(include_header=not number).encode())


def write_lineitem(scale, path):
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        options = ["-s", str(scale), "--tables=lineitem", "--compression=ZSTD(1)", f"--output-dir={folder}"]
        subprocess.run([Path(sys.executable).with_name("tpchgen-cli"), "parquet", *options], check=True)
        Path(folder, "lineitem.parquet").rename(path)


def write_teragen(rows, path):
    from airflow_provider_serverless_sort.engine import teragen

    teragen(path, rows=rows)


def write_prose(lines, path):
    """Twelve words a line, from a vocabulary of 100,000 with Zipf's frequencies."""
    rng = np.random.default_rng(2027)
    with path.open("wb") as file:
        for first in range(0, lines, BATCH_ROWS):
            rows = min(BATCH_ROWS, lines - first)
            batch = pl.DataFrame({str(n): pick(rng, words(100_000), rows, skew=1) for n in range(12)})
            batch.write_csv(file, include_header=False, separator=" ")


WRITERS = {
    "tera.tsv": partial(write_teragen, 20_000_000),
    "peaks.csv": partial(write_csv, peaks, 40_000_000),
    "peaks.parquet": partial(write_parquet, peaks, 40_000_000),
    "events.csv": partial(write_csv, events, 6_000_000),
    "events.csv.gz": partial(write_gzipped, events, 6_000_000),
    "lineitem.parquet": partial(write_lineitem, 2),
    "row-groups.parquet": partial(write_tiny_groups, peaks, 200_000),
    "events.jsonl": partial(write_jsonl, events, 3_600_000),
    "events-gz": partial(write_gzipped_files, events, 2_000_000, 5000),
    "events-1mb.csv": partial(write_csv, events, 6700),
    "events-100mb.csv": partial(write_csv, events, 670_000),
    "wide.csv": partial(write_csv, wide, 2_200_000),
    "people.csv": partial(
        write_csv, people, 10_000_000, separator=";", quote_style="always", line_end="\r\n"
    ),
    "logs.tsv": partial(write_csv, logs, 11_000_000, separator="\t"),
    "tera-500mb.tsv": partial(write_teragen, 5_000_000),
    "prose.txt": partial(write_prose, 5_000_000),
}


def remove(path):
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def generate(path):
    """Write the input of this name, unless it is there. An interrupted run leaves none."""
    if not path.exists():
        unfinished = path.with_name(f"unfinished-{path.name}")
        remove(unfinished)
        WRITERS[path.name](unfinished)
        unfinished.rename(path)

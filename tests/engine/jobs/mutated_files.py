"""Valid files of each format, damaged and then sorted. Each gives an output or a clear error."""

import contextlib
import io
import json
import random

import pyarrow.parquet as pq

from airflow_provider_serverless_sort import engine
from airflow_provider_serverless_sort.engine.errors import CheckFailed, JobFailed
from airflow_provider_serverless_sort.engine.storage.compression import EXTENSIONS, compress
from tests.engine.jobs.test_properties import HERE, random_tasks
from tests.support import arrow_tables
from tests.support.mutation import BINARY_TOKENS, TEXT_TOKENS, mutated
from tests.support.random_tables import random_instant, random_table, random_text

_SPELLINGS = [
    ["1", "-20", "007", "18446744073709551616", "1.5e3", "inf"],
    ["$1,234.50", "($5.00)", "$0.1"],
    ["1.234,5 kg", "12,5 kg", "-3 kg"],
    ["2024-05-01", "2024-05-01T10:00:00.123456789Z", "2024-W05-3", "2024-05-01 10:00+02:00[Europe/Madrid]"],
    ["31/12/2024", "01/02/2024 3:04 PM", "13/01/1999 10:00:00"],
    ["Tue, 3 Sep 2024 10:00:00 GMT", "[10/Oct/2000:13:55:36 -0700]", "May 3rd, 2024"],
    ["10:00:00", "23:59:59.5", "1:02:03"],
    ["true", "FALSE", "NA"],
]
_RARE_OPTIONS = {
    "invalid": ["last"],
    "decimal": [".", ","],
    "encoding": ["utf-8", "cp1252", "utf-16"],
    "null_values": [["\\N", "-"], ["x" * 70, ""]],
    "header": [True, False],
    "delimiter": [",", "\t", " ", "||", "豆"],
    "escape": ["\\", '"'],
}
_RARE_WRITING = {"part_size": [0.001, 1], "compression": ["gzip", "zstd"], "worker_memory": [128]}


@contextlib.contextmanager
def _clear_errors_allowed():
    """In one process, a job fails only where a task has met an unforeseen exception or run out of memory."""
    try:
        yield
    except engine.SortError as error:
        if isinstance(error, JobFailed) or "Traceback (most recent call last)" in str(error):
            raise


def _sort(rng, source, data, target, options):
    """Sorts the data and validates the output, then validates the data itself."""
    source.write_bytes(data)
    options = options | random_tasks(rng)
    if "key" in options and rng.random() < 0.2:
        options["unique_by"] = options["key"][:1]
    output = f"{source.parent}/{target}"
    writing = {name: rng.choice(values) for name, values in _RARE_WRITING.items() if rng.random() < 0.1}
    if writing:
        output = f"{source.parent}/parts/"
        writing["output_format"] = "parquet" if target.endswith(".parquet") else None
    with _clear_errors_allowed():
        result = engine.sort(source, output, environment=HERE, **options, **writing)
        try:
            engine.validate(result.output_path, against=source, environment=HERE, **options)
        except CheckFailed as error:
            raise AssertionError(f"validate rejects the output of sort with {options}") from error
    with _clear_errors_allowed():
        engine.validate(source, environment=HERE, **options)


def _varied(rng, options):
    rare = {name: rng.choice(values) for name, values in _RARE_OPTIONS.items() if rng.random() < 0.07}
    if rng.random() < 0.5:
        rare["invalid"] = "last"
    if rng.random() < 0.2:
        dtype = rng.choice(["number", "datetime", "text", "int32", "float32", "bool", "date", "%Y-%m-%d"])
        rare["dtypes"] = {options["key"][0].removesuffix(":desc"): dtype}
    return options | rare


def _csv(rng):
    """A valid file, and options that sort it."""
    if rng.random() < 0.5:
        table = random_table(rng)
        return table.data, table.options
    columns = rng.choices(_SPELLINGS, k=3)
    rows = [
        "\t".join(rng.choice(column) for column in columns) for _ in range(rng.choice([1, 4, 40, 40, 4000]))
    ]
    return "\n".join(["a\tb\tc", *rows, ""]).encode(), {"key": rng.choice([["a"], ["c:desc", "b"]])}


def check_mutated_csv(seed, folder):
    rng = random.Random(seed)
    data, options = _csv(rng)
    _sort(rng, folder / "in.csv", mutated(rng, data, TEXT_TOKENS), "out.csv", _varied(rng, options))


def check_mutated_csv_to_parquet(seed, folder):
    rng = random.Random(seed)
    data, options = _csv(rng)
    _sort(rng, folder / "in.csv", mutated(rng, data, TEXT_TOKENS), "out.parquet", _varied(rng, options))


def check_mutated_json_lines(seed, folder):
    rng = random.Random(seed)
    spellings, lines = rng.choice(_SPELLINGS), []
    for _ in range(rng.choice([1, 4, 60])):
        inner = {"b": random_text(rng, 'a"\\\n{}é😀\x00'), "c": [1, {"b": "}"}], "": {"": None}}
        row = {
            "a": inner,
            "a.d": rng.uniform(-9, 9),
            "é": str(random_instant(rng)),
            "s": rng.choice(spellings),
        }
        row |= {"x.y": {"w": 1}, "y.z": "\n" * rng.choice([1, 500])}
        lines.append(json.dumps(row, ensure_ascii=rng.random() < 0.5) + "\n")
    options = {
        "key": rng.sample(["a.b", "a.d:desc", "é", "s", "a.b.c", "a..", "x.y.z", "y.z"], rng.randint(1, 3))
    }
    data = mutated(rng, "".join(lines).encode(), TEXT_TOKENS)
    _sort(rng, folder / "in.jsonl", data, "out.jsonl", _varied(rng, options))


def check_mutated_lines(seed, folder):
    rng = random.Random(seed)
    lines = [random_text(rng, "ab \t\x01") for _ in range(rng.choice([1, 4, 200]))]
    data = rng.choice(["\n", "\r\n", "\r"]).join(lines).encode()
    _sort(rng, folder / "in.txt", mutated(rng, data, TEXT_TOKENS), "out.txt", {})


def check_mutated_terasort(seed, folder):
    rng = random.Random(seed)
    data = mutated(rng, rng.randbytes(100 * rng.choice([1, 4, 200])), BINARY_TOKENS, rng.random() < 0.7)
    _sort(rng, folder / "in", data, "out", {"format": "terasort"})


def check_mutated_compressed(seed, folder):
    rng = random.Random(seed)
    data, options = _csv(rng)
    codec, cut = rng.choice(sorted(EXTENSIONS)), rng.randrange(len(data))
    streams = compress(data[:cut], codec) + compress(data[cut:], codec)
    _sort(
        rng, folder / f"in.csv{EXTENSIONS[codec]}", mutated(rng, streams, BINARY_TOKENS), "out.csv", options
    )


def _parquet(rng):
    """A valid file's pages, its footer, and options that sort it."""
    types = rng.sample(arrow_tables.FLAT_TYPES, rng.randint(1, 4))
    types += rng.sample(arrow_tables.NESTED_TYPES, rng.randint(0, 2))
    file = io.BytesIO()
    pq.write_table(
        arrow_tables.random_table(rng, types, rng.choice([1, 10, 150])),
        file,
        compression=rng.choice(["none", "none", "snappy", "zstd"]),
        use_dictionary=rng.random() < 0.5,
        row_group_size=rng.choice([40, 1000]),
        data_page_version=rng.choice(["1.0", "2.0"]),
        store_schema=rng.random() < 0.3,
        use_deprecated_int96_timestamps=rng.random() < 0.1,
    )
    data = file.getvalue()
    start = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    return data[:start], data[start:-8], {"key": rng.choice([["c0"], ["c0:desc", "row"], ["row:desc"]])}


def _sort_parquet(rng, folder, pages, footer, options):
    data = pages + footer + len(footer).to_bytes(4, "little") + b"PAR1"
    _sort(rng, folder / "in.parquet", data, "out.parquet", options)


def check_mutated_parquet_footer(seed, folder):
    rng = random.Random(seed)
    pages, footer, options = _parquet(rng)
    _sort_parquet(rng, folder, pages, mutated(rng, footer, BINARY_TOKENS, rng.random() < 0.8), options)


def check_mutated_parquet_pages(seed, folder):
    rng = random.Random(seed)
    pages, footer, options = _parquet(rng)
    _sort_parquet(rng, folder, mutated(rng, pages, BINARY_TOKENS, rng.random() < 0.9), footer, options)

"""Seeded damage to Parquet files, and what the engine makes of it.

`python -m tests.support.damaged_parquet FIRST LAST` tries those seeds, and prints each one before it starts,
so that the last line names the seed of a crash. It fails on anything but the right rows or a `SortError`.
"""

import contextlib
import faulthandler
import functools
import random
import sys
import tempfile
import traceback
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from airflow_provider_serverless_sort import engine
from airflow_provider_serverless_sort.engine.errors import SortError
from airflow_provider_serverless_sort.engine.formats.parquet import footer, thrift
from tests.support.arrow_tables import FLAT_TYPES, HERE, NESTED_TYPES, page_rows, random_table, sort_here

ROWS = 60
_NUMBERS = [-(2**63), -(2**31), -1, 0, 1, 2, 3, 5, 6, 7, 12, 255, 2**20, 2**31 - 1, 2**40, 2**63 - 1]


@functools.cache
def sound_file(seed):
    """A small file with the key `c0`, and the column `row` of row numbers."""
    rng = random.Random(seed)
    table = random_table(rng, [*rng.sample(FLAT_TYPES[:-1], 2), pa.string(), rng.choice(NESTED_TYPES)], ROWS)
    table = table.append_column("category", table["c2"].dictionary_encode())
    coding = {
        "use_dictionary": False,
        "column_encoding": {"c2": "DELTA_BYTE_ARRAY", "row": "DELTA_BINARY_PACKED"},
    }
    sink = pa.BufferOutputStream()
    pq.write_table(
        table,
        sink,
        row_group_size=rng.choice([25, ROWS]),
        **page_rows(rng.choice([10, ROWS])),
        compression=rng.choice(["none", "none", "snappy", "zstd"]),
        data_page_version=rng.choice(["1.0", "2.0"]),
        store_schema=rng.random() < 0.5,
        **rng.choice([{}, coding]),
    )
    return sink.getvalue().to_pybytes()


def with_footer(data, edit):
    """The file after `edit` has changed its decoded footer."""
    pages, encoded = footer.split(memoryview(data))
    fields = thrift.decode(encoded)
    edit(fields)
    return footer.MAGIC + bytes(pages) + footer.framed(thrift.encode(fields))


def _places(value):
    for place in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, place
        if isinstance(value[place], dict | list):
            yield from _places(value[place])


def _change_a_field(rng, fields):
    owner, place = rng.choice(list(_places(fields)))
    value = owner[place]
    if rng.random() < 0.2 or isinstance(value, dict):
        del owner[place]
    elif isinstance(value, bool):
        owner[place] = not value
    elif isinstance(value, int):
        owner[place] = rng.choice([*_NUMBERS, value - 1, value + 1, value // 2])
    elif isinstance(value, bytes):
        owner[place] = rng.choice([b"", value[:-1], value * 2, rng.randbytes(len(value))])
    else:
        value.extend(value[-1:])


def damaged(rng, data):
    """The file with a changed field of its footer, or with changed bytes in its footer or its pages."""
    kind = rng.choice(["field", "footer", "pages"])
    if kind == "field":
        return with_footer(data, functools.partial(_change_a_field, rng))
    pages_end = len(data) - footer.TAIL - footer.footer_size(data)
    changed = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 6])):
        at = rng.randrange(pages_end) if kind == "pages" else rng.randrange(pages_end, len(data))
        changed[at] = rng.choice([0, 0xFF, 0x7F, rng.randrange(256), changed[at] ^ 1 << rng.randrange(8)])
    return bytes(changed)


@functools.cache
def _sorted_folder(folder, seed):
    source = folder / "sound.parquet"
    source.write_bytes(sound_file(seed))
    (part,) = sort_here(source, f"{folder}/sorted-{seed}/", key="row", row_group_size=25).parts
    return Path(part), Path(part).read_bytes()


def try_seed(folder, seed):
    rng = random.Random(seed)
    source, output = folder / "in.parquet", folder / "out.parquet"
    source.write_bytes(damaged(rng, sound_file(seed // 20)))
    with contextlib.suppress(SortError):
        assert sort_here(source, output, key=0, num_mappers=1 + seed % 2).rows == ROWS
        assert pq.read_metadata(output).num_rows == ROWS
    with contextlib.suppress(SortError):
        if seed % 4 == 0:
            engine.plan(source, key=0, environment=HERE)
        if seed % 4 == 1:
            assert engine.validate(source, key="row", environment=HERE).rows == ROWS
    part, data = _sorted_folder(folder, seed // 20)
    part.write_bytes(damaged(rng, data))
    with contextlib.suppress(SortError):
        assert len(engine.read_range(part.parent, None, None)) == ROWS
        engine.read_range(part.parent, 10, 55)


def main(first, last):
    failed = False
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(first, last):
            print("seed", seed, flush=True)
            faulthandler.dump_traceback_later(120, exit=True)
            try:
                try_seed(Path(folder), seed)
            except Exception:
                failed = True
                print(f"Seed {seed} failed.", traceback.format_exc(), file=sys.stderr)
    return failed


if __name__ == "__main__":
    faulthandler.enable()
    sys.exit(main(int(sys.argv[1]), int(sys.argv[2])))

"""A format and a sink that the engine does not know, written against its protocols alone.

A `.pairs` file is records of 8 bytes, sorted by the first 4. A `.sqlite` output is a table of the records.
"""

import sqlite3
from contextlib import closing
from dataclasses import dataclass
from itertools import pairwise

from airflow_provider_serverless_sort.engine.batch import Batch, Spans
from airflow_provider_serverless_sort.engine.formats.protocols import Format, Input, Role, Split, SplitReport
from airflow_provider_serverless_sort.engine.shuffle.boundaries import Sample
from airflow_provider_serverless_sort.engine.sinks import Committed, Encoded, ScratchWriter
from airflow_provider_serverless_sort.engine.storage import Entry

RECORD, KEY = 8, 4


class Pairs(Format):
    name = "pairs"
    extensions = (".pairs",)
    modules = (__name__,)
    takes_key = False

    def inspect(self, job, files, options, tasks):
        [entry] = files.entries
        return PairsInput(entry, files.role)


@dataclass(frozen=True)
class PairsInput(Input):
    entry: Entry
    role: Role

    @property
    def size(self):
        return self.entry.size

    @property
    def estimated_rows(self):
        return self.size // RECORD

    def splits(self, count):
        edges = [self.estimated_rows * number // count * RECORD for number in range(count + 1)]
        return [Split(start, end, exact=True) for start, end in pairwise(edges)]

    def sample(self, job, reads, options):
        sample, store = Sample(), self.role.stores(job.environment)(self.entry.path)
        for batch in PairsReader(store, self.entry, Split(0, self.size, exact=True)):
            sample.add(batch, stride=10)
        return self, sample

    def read(self, context, split):
        return PairsReader(self.role.stores_in_task(context)(self.entry.path), self.entry, split)

    def output(self, target, reports, options):
        return PairsOutput()


class PairsReader:
    def __init__(self, store, entry, split):
        self.split = split
        data = store.read(entry.path, split.start, split.end, entry.version)
        self.records = [data[at : at + RECORD] for at in range(0, len(data), RECORD)]

    def __iter__(self):
        keys = Spans.of([record[:KEY] for record in self.records])
        yield Batch(keys, Spans.of(self.records), self.split.start)

    def report(self):
        return SplitReport(self.split.start, self.split.end, len(self.records))


@dataclass(frozen=True)
class PairsOutput:
    extension = ".pairs"
    exact_preamble = 0

    def encoder(self, writer, place, record_bytes, memory):
        return PairsEncoder(writer)

    def layout(self):
        return {"format": "pairs"}


class PairsEncoder:
    ratio = 1.0

    def __init__(self, writer):
        self.writer = writer

    def write(self, records):
        self.writer.write(records.joined)

    def close(self):
        return Encoded()


@dataclass(frozen=True)
class SqliteSink:
    """Reducers leave their records in scratch, a line of hex each, and one transaction loads them all."""

    path: str
    has_parts = False
    modules = (__name__,)

    @property
    def for_tasks(self):
        return self

    def check(self, job, inputs=()):
        sqlite3.connect(self.path).close()

    def prepare(self, job, output, segment_bytes=()):
        return self

    def write(self, context, number, blocks):
        rows = 0
        with ScratchWriter(context, "rows") as writer:
            for block in blocks:
                writer.write("".join(f"{block[row].hex()}\n" for row in range(len(block))).encode())
                rows += len(block)
        return [writer.written(rows, Encoded())]

    def commit(self, job, written, inputs=(), input_paths=()):
        lines = (line for one in written for line in job.store.read(one.scratch.path).decode().split())
        records = [(bytes.fromhex(line),) for line in lines]
        with closing(sqlite3.connect(self.path)) as database, database:
            database.execute("CREATE TABLE records (record BLOB)")
            database.executemany("INSERT INTO records VALUES (?)", records)
        return Committed([self.path], sum(len(record) for (record,) in records))

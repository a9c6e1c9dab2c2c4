"""Tasks that write slices of one known byte string, for the tests of `engine.output`."""

import random
from functools import cache

from airflow_provider_serverless_sort.engine import sinks as output
from airflow_provider_serverless_sort.engine.execution import Context, Job, Phase
from airflow_provider_serverless_sort.engine.sinks import PartWriter, Piece, SharedFile, Staged

MB = 2**20


@cache
def data() -> bytes:
    return random.Random(4).randbytes(26 * MB + 5)


def new_job(place, path, **settings):
    return Job(place.environment(in_process=True), beside=path, modules=[__name__, output.file], **settings)


def _copy(writer, start, end):
    """Write in uneven steps, through one buffer that is spoilt after each."""
    steps = random.Random(start)
    while writer.tell() < end - start:
        at = start + writer.tell()
        buffer = bytearray(data()[at : min(end, at + steps.choice([1, 999, MB // 5, 3 * MB]))])
        assert writer.write(buffer) == len(buffer)
        buffer[:] = bytes(len(buffer))


def span(context: Context, shared: SharedFile, ends: tuple[int, int]) -> None:
    with output.SpanWriter(context, shared, *ends) as writer:
        _copy(writer, *ends)


def piece(context: Context, shared: None, ends: tuple[int, int]) -> Piece:
    with output.PieceWriter(context, "piece") as writer:
        _copy(writer, *ends)
    return writer.piece


def part(context: Context, shared: None, item: tuple[str, int, int]) -> Staged:
    with PartWriter(context, item[0]) as writer:
        _copy(writer, *item[1:])
    return writer.staged


def write_file(job, path, size):
    shared = output.begin_file(job, path, size)
    job.run(Phase("write", span, shared, [(0, size)]))
    output.finish_file(job, shared)


def stage_folder(job, folder, sizes):
    """Staged parts of these sizes, and their manifest."""
    items = [(folder + output.part_name(n, job.run_id, "bin"), 0, size) for n, size in enumerate(sizes)]
    staged = job.run(Phase("write", part, None, items))
    parts = [output.Part(each.name, 1, each.size) for each in staged]
    return staged, output.Manifest(inputs=[], parts=parts, rows=len(parts))

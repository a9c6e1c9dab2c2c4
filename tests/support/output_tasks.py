"""Tasks that write slices of one known byte string, for the tests of `engine.sinks`."""

import random
from functools import cache
from itertools import pairwise

from airflow_provider_serverless_sort.engine.execution import Context, Job, Phase
from airflow_provider_serverless_sort.engine.sinks import (
    RawOutput,
    ScratchFile,
    ScratchWriter,
    Sink,
    Written,
    choose_sink,
)
from airflow_provider_serverless_sort.engine.tagged import Tagged

MB = 2**20


@cache
def data() -> bytes:
    return random.Random(4).randbytes(26 * MB + 5)


def new_job(place, path, **settings):
    modules = [__name__, *choose_sink(path).modules]
    return Job(place.environment(in_process=True), beside=path, modules=modules, **settings)


def _copy(writer, start, end):
    """Write in uneven steps, through one buffer that is spoilt after each."""
    steps = random.Random(start)
    while writer.tell() < end - start:
        at = start + writer.tell()
        buffer = bytearray(data()[at : min(end, at + steps.choice([1, 999, MB // 5, 3 * MB]))])
        assert writer.write(buffer) == len(buffer)
        buffer[:] = bytes(len(buffer))


def segment(context: Context, sink: Tagged[Sink], item: tuple[int, int, int]) -> Written:
    number, start, end = item
    with sink.value.open(context, number) as writer:
        _copy(writer, start, end)
    return writer.written(1)


def scratch_file(context: Context, shared: None, ends: tuple[int, int]) -> ScratchFile:
    with ScratchWriter(context, "segment") as writer:
        _copy(writer, *ends)
    return writer.file


def write_segments(job, sink, items):
    return job.run(Phase("write", segment, Tagged.of(sink), items))


def stage_file(job, path, cuts, exact=True):
    """Returns a sink, and what was written to it: a segment between each two cuts."""
    sizes = [end - start for start, end in pairwise(cuts)]
    sink = choose_sink(path).prepare(job, RawOutput(exact_preamble=0 if exact else None), sizes)
    return sink, write_segments(job, sink, [(number, *ends) for number, ends in enumerate(pairwise(cuts))])


def write_file(job, path, size):
    sink, written = stage_file(job, path, [0, size])
    sink.commit(job, written)


def stage_folder(job, folder, sizes):
    """Writes parts of these sizes, and returns the function that commits them."""
    sink = choose_sink(folder).prepare(job, RawOutput("bin"))
    written = write_segments(job, sink, [(number, 0, size) for number, size in enumerate(sizes)])
    return lambda: sink.commit(job, written)

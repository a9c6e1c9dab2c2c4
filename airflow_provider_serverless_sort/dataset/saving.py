"""Writing a data set to a sink, all or nothing."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from ..engine.execution import Context
from ..engine.memory import MemoryBudget
from ..engine.sinks import Output, RawOutput, Sink, Written, choose_sink
from ..engine.storage.compression import compress, file_ending, split_extension
from .graph import Branch
from .memory import blocks, portions
from .running import ActionJob, Options, running
from .shipping import dumps

#: Writes a partition to a sink, given its number.
PartitionWriter = Callable[[Sink, Context, int, Iterator[Any]], list[Written]]


def write_and_commit(
    action: ActionJob, branches: Sequence[Branch], sink: Sink, output: Output, write: PartitionWriter
) -> list[str]:
    """Returns the paths of the files written. On failure, any earlier output stays whole."""
    sink = sink.prepare(action.job, output)
    written = [one for task in action.stage("save", branches, partial(write, sink)) for one in task]
    input_paths = [path for files in action.inputs for path in files.paths]
    return sink.commit(action.job, written, action.input_entries, input_paths).paths


def save_pickles(branches: Sequence[Branch], options: Options, path: str) -> list[str]:
    sink = choose_sink(path)
    output = RawOutput("pkl", manifest_layout={"dataset": "pickle"})
    with running(branches, options, sink) as action:
        return write_and_commit(action, branches, sink, output, _write_pickles)


def save_text(branches: Sequence[Branch], options: Options, path: str) -> list[str]:
    sink = choose_sink(path)
    output = RawOutput("txt", manifest_layout={"dataset": "text"})
    with running(branches, options, sink) as action:
        write = partial(_write_text, action.count_partitions(branches))
        return write_and_commit(action, branches, sink, output, write)


def _write_pickles(sink: Sink, context: Context, number: int, items: Iterator[Any]) -> list[Written]:
    """Each part is one list, so that a single `pickle.load` reads all of it."""
    written = []
    for index, (portion, _) in enumerate(portions(context, items)):
        with sink.open(context, number, index) as writer:
            writer.write(dumps(portion))
        written.append(writer.written(len(portion)))
    return written


def _write_text(count: int, sink: Sink, context: Context, number: int, items: Iterator[Any]) -> list[Written]:
    codec = None if sink.has_parts else split_extension(sink.path)[1]
    rows = 0
    with sink.open(context, number) as writer:
        for block in blocks(items):
            rows += len(block)
            try:
                text = "\n".join(block)
            except TypeError:
                text = "\n".join([_as_text(item) for item in block])
            data = f"{text}\n".encode(errors="surrogateescape")
            writer.write(compress(data, codec, MemoryBudget(context.memory)) if codec else data)
        if codec and not rows:
            writer.write(compress(b"", codec))
        if number == count - 1:
            writer.write(file_ending(codec))
    return [writer.written(rows)]


def _as_text(item: object) -> str:
    return item.decode(errors="surrogateescape") if isinstance(item, bytes) else str(item)

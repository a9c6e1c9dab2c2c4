"""Writing a data set to a sink, all or nothing."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, Literal

from ..engine.execution import Context
from ..engine.memory import MemoryBudget
from ..engine.sinks import RawOutput, Sink, Written, choose_sink
from ..engine.storage.compression import compress, file_ending, split_extension
from .graph import Branch
from .memory import blocks, portions
from .running import Options, running
from .shipping import dumps


def save(
    branches: Sequence[Branch], options: Options, path: str, form: Literal["text", "pickle"]
) -> list[str]:
    """Returns the paths of the files written. On failure, any earlier output stays whole."""
    extension, write = {"text": ("txt", _write_text), "pickle": ("pkl", _write_pickles)}[form]
    output = RawOutput(extension, manifest_layout={"dataset": form})
    sink = choose_sink(path)
    with running(branches, options, sink) as action:
        inputs = [entry for entries in action.inputs.values() for entry in entries]
        input_paths = [path for files in action.inputs for path in files.paths]
        sink.check(action.job, inputs)
        sink = sink.prepare(action.job, output)
        consume = partial(write, sink, action.count_partitions(branches))
        written = [one for task in action.stage("save", branches, consume) for one in task]
        return sink.commit(action.job, written, inputs, input_paths).paths


def _write_pickles(
    sink: Sink, _count: int, context: Context, number: int, items: Iterator[Any]
) -> list[Written]:
    """Each part is one list, so that a single `pickle.load` reads all of it."""
    written = []
    for index, (portion, _) in enumerate(portions(context, items)):
        with sink.open(context, number, index) as writer:
            writer.write(dumps(portion))
        written.append(writer.written(len(portion)))
    return written


def _write_text(sink: Sink, count: int, context: Context, number: int, items: Iterator[Any]) -> list[Written]:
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

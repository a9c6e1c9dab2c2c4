"""Writing a data set out, all or nothing."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from io import RawIOBase
from typing import Any

from ..engine.execution import Context
from ..engine.sinks import (
    Manifest,
    Part,
    PartWriter,
    Piece,
    PieceWriter,
    Staged,
    check_file,
    check_folder,
    commit_folder,
    join_pieces,
    part_name,
)
from ..engine.storage import Entry, join
from ..engine.storage.compression import compress, split_extension
from .graph import Branch
from .memory import blocks, portions
from .running import Run
from .shipping import dumps

#: Writes a partition into a folder, and gives each of its parts with that part's number of items.
PartsWriter = Callable[[str, Context, int, Iterator[Any]], list[tuple[Staged, int]]]


def save_folder(
    run: Run, branches: Sequence[Branch], folder: str, write: PartsWriter, form: str
) -> list[str]:
    inputs = _inputs(run)
    check_folder(run.job, folder, inputs)
    written = [part for parts in run.stage("save", branches, partial(write, folder)) for part in parts]
    parts = [Part(staged.name, rows, staged.size) for staged, rows in written]
    manifest = Manifest(
        inputs=inputs, parts=parts, rows=sum(part.rows for part in parts), layout={"dataset": form}
    )
    input_paths = [path for files in run.inputs for path in files.paths]
    commit_folder(run.job, folder, [staged for staged, _ in written], manifest, input_paths)
    return [staged.path for staged, _ in written]


def save_text_file(run: Run, branches: Sequence[Branch], path: str) -> list[str]:
    check_file(run.job, path)
    join_pieces(run.job, path, run.stage("save", branches, partial(_write_text_piece, path)), _inputs(run))
    return [path]


def _inputs(run: Run) -> list[Entry]:
    return [entry for entries in run.inputs.values() for entry in entries]


def write_text_part(
    folder: str, context: Context, number: int, items: Iterator[Any]
) -> list[tuple[Staged, int]]:
    with PartWriter(context, join(folder, part_name(number, context.run_id, "txt"))) as writer:
        rows = _write_lines(writer, items, None)
    return [(writer.staged, rows)]


def write_pickle_parts(
    folder: str, context: Context, number: int, items: Iterator[Any]
) -> list[tuple[Staged, int]]:
    """Each part is one list, so that a single `pickle.load` reads all of it."""
    written = []
    for piece, (portion, _) in enumerate(portions(context, items)):
        with PartWriter(context, join(folder, part_name(number, context.run_id, "pkl", piece))) as writer:
            writer.write(dumps(portion))
        written.append((writer.staged, len(portion)))
    return written


def _write_text_piece(path: str, context: Context, _number: int, items: Iterator[Any]) -> Piece:
    with PieceWriter(context, "text") as writer:
        _write_lines(writer, items, split_extension(path)[1])
    return writer.piece


def _write_lines(writer: RawIOBase, items: Iterator[Any], codec: str | None) -> int:
    rows = 0
    for block in blocks(items):
        rows += len(block)
        try:
            text = "\n".join(block)
        except TypeError:
            text = "\n".join([_as_text(item) for item in block])
        data = f"{text}\n".encode(errors="surrogateescape")
        writer.write(compress(data, codec) if codec else data)
    if codec and not rows:
        writer.write(compress(b"", codec))
    return rows


def _as_text(item: object) -> str:
    return item.decode(errors="surrogateescape") if isinstance(item, bytes) else str(item)

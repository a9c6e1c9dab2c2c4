"""Reading the next chunk while the caller works on this one."""

from collections.abc import Generator

from .store import Entry, Store


def read_chunks(
    store: Store, entry: Entry, start: int, end: int, size: int
) -> Generator[memoryview, None, None]:
    """The bytes `[start:end]` of this version, in chunks of `size`.

    Two buffers take turns, so a chunk is valid only until the next one is asked for.
    """
    end = min(end, entry.size)
    offsets = range(start, end, size)
    buffers = [memoryview(bytearray(min(size, end - offset))) for offset in offsets[:2]]

    def fetch(index: int) -> memoryview:
        chunk = buffers[index % 2][: end - offsets[index]]
        store.read_into(entry.path, offsets[index], chunk, entry.version)
        return chunk

    if len(offsets) < 2:
        yield from map(fetch, range(len(offsets)))
        return
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1, "read-ahead") as reader:
        chunk = fetch(0)
        for index in range(1, len(offsets)):
            ahead = reader.submit(fetch, index)
            yield chunk
            chunk = ahead.result()
        yield chunk

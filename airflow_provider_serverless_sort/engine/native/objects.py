"""Finds each kernel module's machine code (in the wheel, the user's cache, or by compiling) and loads it.

LLVM aborts the process on a damaged object file. So wherever code is kept or sent, it starts with a digest,
and a copy whose digest does not match counts as absent.
"""

import contextlib
import fcntl
import functools
import hashlib
import logging
import os
import re
import subprocess
import sys
import tempfile
import threading
import zlib
from collections.abc import Iterable
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any

import msgspec

from ..errors import UsageError
from .targets import WORKER_TARGETS, Target, host_target

log = logging.getLogger(__name__)

ENGINE = __name__.removesuffix(".native.objects")
ROOT = Path(__file__).parent.parent
#: Whether this process, and those that it starts, use kernels with bounds checks.
CHECKED = os.environ.get("SERVERLESS_SORT_CHECK_BOUNDS") == "1"
_DIGEST_SIZE = hashlib.sha256().digest_size
#: Each compiler is a process of some 300 MB.
_MOST_COMPILERS = 4
_RELATIVE_IMPORT = re.compile(r"^\s*from (\.[\w.]*) import", re.MULTILINE)

_lock = threading.RLock()
_adopted: dict[str, bytes] = {}


def address_of(module: str, function: str) -> int:
    with _lock:
        return int(_loaded(module).get_function_address(function))


def all_objects(others: Iterable[Target] = ()) -> dict[str, bytes]:
    """Returns every kernel module's digest and machine code by file name, for this machine and `others`."""
    from concurrent.futures import ThreadPoolExecutor

    targets = list(dict.fromkeys([host_target(), *others]))
    paths = sorted(path.relative_to(ROOT).with_suffix("") for path in ROOT.rglob("*kernels.py"))
    modules = [".".join([ENGINE, *path.parts]) for path in paths]
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_COMPILERS)) as threads:
        found = threads.map(lambda module: _objects(module, targets), modules)
        return {name: stored for objects in found for name, stored in objects.items()}


def export() -> bytes:
    """Returns what a remote worker must `adopt` so that it need not compile, whatever its processor.

    The checked build is for tests, whose workers are on this machine.
    """
    return zlib.compress(msgspec.msgpack.encode(all_objects(() if CHECKED else WORKER_TARGETS)), level=1)


def adopt(exported: bytes) -> None:
    with contextlib.suppress(zlib.error, msgspec.DecodeError, UnicodeDecodeError):
        _adopted.update(msgspec.msgpack.decode(zlib.decompress(exported), type=dict[str, bytes]))


def _gather_sources(module: str, sources: dict[str, str]) -> None:
    """Adds the text of a module and of all that it imports from this package."""
    if module not in sources:
        sources[module], imports = _source(ROOT, module)
        for imported in imports:
            _gather_sources(imported, sources)


@functools.cache
def _source(root: Path, module: str) -> tuple[str, list[str]]:
    """Returns a module's text, and the modules that it imports from this package."""
    path = root.joinpath(*module.removeprefix(ENGINE).split("."))
    package = module if path.is_dir() else module.rpartition(".")[0]
    file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    text = file.read_text("utf-8")
    return text, [resolve_name(relative, package) for relative in _RELATIVE_IMPORT.findall(text)]


def _file_names(module: str, targets: list[Target]) -> dict[str, Target]:
    """Returns the targets by the name of the module's file for each. A change of source changes the name."""
    sources: dict[str, str] = {}
    _gather_sources(module, sources)
    _gather_sources(f"{ENGINE}.native.compiler", sources)
    digest = hashlib.sha256(repr((sorted(sources.items()), CHECKED)).encode()).hexdigest()
    stem = f"{module.removeprefix(ENGINE + '.')}-{digest[:16]}"
    return {f"{stem}-{target.triple}-{target.cpu or 'generic'}.kernels": target for target in targets}


def _digest(name: str, code: bytes) -> bytes:
    """Covers the name too, so that one module's file cannot pass for another's."""
    return hashlib.sha256(name.encode() + code).digest()


def _intact(name: str, stored: bytes) -> bool:
    return stored[:_DIGEST_SIZE] == _digest(name, stored[_DIGEST_SIZE:])


def _read_intact(path: Path) -> bytes | None:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    return stored if _intact(path.name, stored) else None


def _cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "serverless-sort")


def _find(names: Iterable[str]) -> dict[str, bytes]:
    """Returns those files that the coordinator, the wheel or the cache has intact."""
    found = {}
    for name in names:
        if _intact(name, _adopted.get(name, b"")):
            found[name] = _adopted[name]
        elif stored := _read_intact(ROOT / "native" / name) or _read_intact(_cache() / name):
            found[name] = stored
    return found


def _objects(module: str, targets: list[Target]) -> dict[str, bytes]:
    """Returns a module's digest and machine code for each target, by file name. Compiles what is missing."""
    files = _file_names(module, targets)
    found = _find(files)
    return found if len(found) == len(files) else _fill_cache(module, files)


def _fill_cache(module: str, files: dict[str, Target]) -> dict[str, bytes]:
    """Compiles the missing files, unless another process does so while this one waits for the lock."""
    with contextlib.ExitStack() as stack:
        # A read-only home only means that each process compiles for itself.
        with contextlib.suppress(OSError):
            _cache().mkdir(parents=True, exist_ok=True, mode=0o700)
            lock = (_cache() / next(iter(files))).with_suffix(".lock")
            fcntl.flock(stack.enter_context(lock.open("w")), fcntl.LOCK_EX)
        found = _find(files)
        missing = {name: target for name, target in files.items() if name not in found}
        for name, code in _compile(module, missing).items():
            found[name] = _digest(name, code) + code
            with contextlib.suppress(OSError):
                unfinished = (_cache() / name).with_suffix(".new")
                unfinished.write_bytes(found[name])
                unfinished.replace(_cache() / name)
        return found


def _compile(module: str, files: dict[str, Target]) -> dict[str, bytes]:
    """Runs Numba in a process of its own, which keeps its memory and settings out of this one."""
    if not files:
        return {}
    triples = ", ".join(sorted({target.triple for target in files.values()}))
    if not find_spec("numba"):
        raise UsageError(
            f"This installation has no intact compiled kernels for {triples}. To have them compiled on first "
            "use, run `pip install 'airflow-provider-serverless-sort[compiler]'`, or add numba to the image "
            "of remote workers."
        )
    log.info("Compiling %s for %s, once.", module.removeprefix(ENGINE + "."), triples)
    # Numba's own passes would tune for this very processor, and unroll loops that are nearly always short.
    settings = {"NUMBA_OPT": "0", "NUMBA_DISABLE_JIT": "0", "PYTHONPATH": os.pathsep.join(sys.path)}
    # The build must be the one that this process calls, even if the environment has changed since.
    settings["SERVERLESS_SORT_CHECK_BOUNDS"] = str(int(CHECKED))
    # Files, since whatever else the interpreter printed would become part of the code.
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", f"{ENGINE}.native.compiler", module, folder]
        request = msgspec.json.encode(files)
        done = subprocess.run(command, input=request, env=os.environ | settings, capture_output=True)
        if done.returncode:
            raise RuntimeError(f"Could not compile {module}:\n{done.stderr.decode(errors='replace')}")
        return {name: Path(folder, name).read_bytes() for name in files}


@functools.cache
def _loaded(module: str) -> Any:
    import llvmlite.binding as llvm

    (stored,) = _objects(module, [host_target()]).values()
    linker = llvm.create_mcjit_compiler(llvm.parse_assembly(""), host_target().machine())
    linker.add_object_file(llvm.ObjectFileRef.from_data(stored[_DIGEST_SIZE:]))
    linker.finalize_object()
    return linker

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
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

import msgspec

log = logging.getLogger(__name__)

ENGINE = __name__.removesuffix(".native.objects")
ROOT = Path(__file__).parent.parent
#: Whether this process, and those that it starts, use kernels with bounds checks.
CHECKED = os.environ.get("SERVERLESS_SORT_CHECK_BOUNDS") == "1"
_DIGEST_SIZE = hashlib.sha256().digest_size
_RELATIVE_IMPORT = re.compile(r"^\s*from (\.[\w.]*) import", re.MULTILINE)

_lock = threading.RLock()
_adopted: dict[str, bytes] = {}


def address_of(module: str, function: str) -> int:
    with _lock:
        return int(_loaded(module).get_function_address(function))


def all_objects() -> dict[str, bytes]:
    """The machine code of every kernel module, after its digest, by file name."""
    paths = sorted(path.relative_to(ROOT).with_suffix("") for path in ROOT.rglob("*kernels.py"))
    modules = [".".join([ENGINE, *path.parts]) for path in paths]
    with _lock:
        return {_file_name(module): _object(module) for module in modules}


def export() -> bytes:
    """What a worker on another machine must `adopt` so that it need not compile."""
    return msgspec.msgpack.encode(all_objects())


def adopt(exported: bytes) -> None:
    with contextlib.suppress(msgspec.DecodeError, UnicodeDecodeError):
        _adopted.update(msgspec.msgpack.decode(exported, type=dict[str, bytes]))


@functools.cache
def _cpu() -> str:
    """One of few processor levels, so that code built on one machine runs on the others of a cluster."""
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()
    features = llvm.get_host_cpu_features()
    return "x86-64-v3" if all(features.get(name) for name in ("avx2", "bmi2", "lzcnt", "movbe")) else ""


def target_machine() -> Any:
    import llvmlite.binding as llvm

    cpu = _cpu()
    target = llvm.Target.from_default_triple()
    return target.create_target_machine(cpu=cpu, opt=3, reloc="pic", codemodel="small", jit=True)


def _gather_sources(module: str, sources: dict[str, str]) -> None:
    """Adds the text of a module and of all that it imports from this package."""
    path = ROOT.joinpath(*module.removeprefix(ENGINE).split("."))
    package = module if path.is_dir() else module.rpartition(".")[0]
    if module not in sources:
        file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
        sources[module] = file.read_text("utf-8")
        for relative in _RELATIVE_IMPORT.findall(sources[module]):
            _gather_sources(resolve_name(relative, package), sources)


def _file_name(module: str) -> str:
    sources: dict[str, str] = {}
    _gather_sources(module, sources)
    _gather_sources(f"{ENGINE}.native.compiler", sources)
    system = os.uname()
    build = (sorted(sources.items()), system.sysname, system.machine, _cpu(), CHECKED)
    digest = hashlib.sha256(repr(build).encode())
    return f"{module.removeprefix(ENGINE + '.')}-{digest.hexdigest()[:16]}.kernels"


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


def _object(module: str) -> bytes:
    """A module's digest and machine code, from the first place that has them intact."""
    name = _file_name(module)
    if _intact(name, _adopted.get(name, b"")):
        return _adopted[name]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "serverless-sort", name)
    return _read_intact(ROOT / "native" / name) or _read_intact(cache) or _fill_cache(module, cache)


def _fill_cache(module: str, cache: Path) -> bytes:
    """Compiles a module, unless another process does so while this one waits for the lock."""
    with contextlib.ExitStack() as stack:
        # A read-only home only means that each process compiles for itself.
        with contextlib.suppress(OSError):
            cache.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            fcntl.flock(stack.enter_context(cache.with_suffix(".lock").open("w")), fcntl.LOCK_EX)
        if stored := _read_intact(cache):
            return stored
        code = _compile(module)
        stored = _digest(cache.name, code) + code
        with contextlib.suppress(OSError):
            cache.with_suffix(".new").write_bytes(stored)
            cache.with_suffix(".new").replace(cache)
        return stored


def _compile(module: str) -> bytes:
    """Runs Numba in a process of its own, which keeps its memory and settings out of this one."""
    log.info("Compiling %s for this machine, once.", module.removeprefix(ENGINE + "."))
    # Numba's own passes would tune for this very processor, and unroll loops that are nearly always short.
    settings = {"NUMBA_OPT": "0", "NUMBA_DISABLE_JIT": "0", "PYTHONPATH": os.pathsep.join(sys.path)}
    # The build must be the one that this process calls, even if the environment has changed since.
    settings["SERVERLESS_SORT_CHECK_BOUNDS"] = str(int(CHECKED))
    # A file, since whatever else the interpreter printed would become part of the code.
    with tempfile.NamedTemporaryFile() as target:
        command = [sys.executable, "-m", f"{ENGINE}.native.compiler", module, target.name]
        done = subprocess.run(command, env=os.environ | settings, capture_output=True)
        if done.returncode:
            raise RuntimeError(f"Could not compile {module}:\n{done.stderr.decode(errors='replace')}")
        return target.read()


@functools.cache
def _loaded(module: str) -> Any:
    import llvmlite.binding as llvm

    code = _object(module)[_DIGEST_SIZE:]
    linker = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())
    linker.add_object_file(llvm.ObjectFileRef.from_data(code))
    linker.finalize_object()
    return linker

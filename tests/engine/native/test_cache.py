"""A damaged copy of a kernel never reaches LLVM, which would abort the process."""

import os
import shutil
import subprocess
import sys
import zlib
from pathlib import Path

import msgspec
import pytest

import airflow_provider_serverless_sort as package
from airflow_provider_serverless_sort.engine.native import export

USE_A_KERNEL = """
import logging, sys
import numpy as np
from airflow_provider_serverless_sort.engine.batch import Spans, padded
from airflow_provider_serverless_sort.engine.native import adopt
from airflow_provider_serverless_sort.engine.native.span_kernels import take

logging.basicConfig(level=logging.INFO, stream=sys.stdout)
if exported := sys.stdin.buffer.read():
    adopt(exported)
target = padded(5)
take(Spans.of([b"ab", b"cde"]), np.array([1, 0]), 2, target)
assert target[:5].tobytes() == b"cdeab"
"""
DAMAGE = {
    "empty": lambda stored: b"",
    "cut short": lambda stored: stored[: len(stored) // 2],
    "zeros": lambda stored: bytes(len(stored)),
    "one bit": lambda stored: stored[:150] + bytes([stored[150] ^ 1]) + stored[151:],
}


def start(cache, root=Path(package.__file__).parents[1], exported=b""):
    """A process that calls one kernel of the package under `root`."""
    process = subprocess.Popen(
        [sys.executable, "-c", USE_A_KERNEL],
        cwd=root,
        env=os.environ | {"XDG_CACHE_HOME": str(cache), "PYTHONPATH": str(root)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    )
    with process.stdin:
        process.stdin.write(exported)
    return process


def compiled(process):
    """Whether the process had to compile. It must succeed either way."""
    with process:
        log = process.stdout.read()
    assert process.returncode == 0
    return b"Compiling" in log


@pytest.fixture(scope="module")
def good_file(tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")
    assert compiled(start(cache))
    (file,) = cache.glob("*/*.kernels")
    return file


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_file_in_the_cache_is_compiled_again_once(damage, good_file, tmp_path):
    (tmp_path / "serverless-sort").mkdir()
    (tmp_path / "serverless-sort" / good_file.name).write_bytes(damage(good_file.read_bytes()))
    assert compiled(start(tmp_path))
    assert not compiled(start(tmp_path))


def test_a_file_in_the_wheel_is_used_only_if_it_is_intact(good_file, tmp_path):
    installed = shutil.copytree(Path(package.__file__).parent, tmp_path / package.__name__)
    shipped = Path(shutil.copy(good_file, installed / "engine/native"))
    assert not compiled(start(tmp_path / "empty", root=tmp_path))
    for damage in DAMAGE.values():
        shipped.write_bytes(damage(good_file.read_bytes()))
        assert not compiled(start(good_file.parents[1], root=tmp_path))


def test_code_from_the_coordinator_is_used_only_if_it_is_intact(good_file, tmp_path):
    intact = zlib.compress(msgspec.msgpack.encode({good_file.name: good_file.read_bytes()}))
    assert not compiled(start(tmp_path, exported=intact))
    for damage in DAMAGE.values():
        of_damaged_code = msgspec.msgpack.encode({good_file.name: damage(good_file.read_bytes())})
        assert not compiled(start(good_file.parents[1], exported=zlib.compress(of_damaged_code)))
    assert not compiled(start(good_file.parents[1], exported=intact[:-9]))


def test_without_numba_a_missing_kernel_says_what_to_install(tmp_path):
    program = "import sys; sys.modules['numba'] = None" + USE_A_KERNEL
    variables = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", program], env=variables, input=b"", capture_output=True)
    assert b"pip install 'airflow-provider-serverless-sort[compiler]'" in done.stderr


def test_remote_workers_get_code_for_each_processor():
    files = msgspec.msgpack.decode(zlib.decompress(export()))
    # After our digest comes an ELF header, whose byte 18 names the machine.
    machines = {name.split("-", 2)[2]: stored[32 + 18] for name, stored in files.items() if "linux" in name}
    assert machines == {
        "x86_64-unknown-linux-gnu-x86-64-v3.kernels": 62,
        "x86_64-unknown-linux-gnu-generic.kernels": 62,
        "aarch64-unknown-linux-gnu-generic.kernels": 183,
    }


def test_of_several_processes_one_compiles_whatever_a_crashed_writer_left(good_file, tmp_path):
    file = tmp_path / "serverless-sort" / good_file.name
    file.parent.mkdir()
    for suffix in (".lock", ".new"):
        file.with_suffix(suffix).write_bytes(b"half")
    processes = [start(tmp_path) for _ in range(3)]
    assert sum(map(compiled, processes)) == 1


def test_a_cache_is_read_even_where_it_cannot_be_locked(good_file, tmp_path):
    file = tmp_path / "serverless-sort" / good_file.name
    file.with_suffix(".lock").mkdir(parents=True)
    shutil.copy(good_file, file)
    assert not compiled(start(tmp_path))

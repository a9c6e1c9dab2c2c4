"""The checked build stops a kernel at the first item outside an array, and no sooner."""

import importlib
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from airflow_provider_serverless_sort import engine

SIZE = 100
#: In the order of `touch`: the array that each access is made to, and how many items it covers.
ACCESSES = {
    "read a byte": ("data", 1),
    "write a byte": ("data", 1),
    "read a word in a helper": ("words", 1),
    "add to a word": ("words", 1),
    "load": ("data", 8),
    "store": ("data", 8),
    "equal_mask": ("data", 64),
    "below_mask": ("data", 64),
    "copy32 to": ("data", 32),
    "copy32 from": ("data", 32),
    "copy_exact to": ("data", 5),
    "copy_exact from": ("data", 5),
}
TABLE, PREFETCH = len(ACCESSES), len(ACCESSES) + 1


@pytest.fixture(scope="module")
def probe(tmp_path_factory):
    """`probe_kernels`, in a checked copy of the native layer under another package name."""
    root, source = tmp_path_factory.mktemp("probe"), Path(engine.__file__).parent
    native = shutil.copytree(source / "native", root / "checked_engine/native")
    for name in ("batch.py", "errors.py"):
        shutil.copy(source / name, native.parent)
    shutil.copy(Path(__file__).with_name("probe_kernels.py"), native)
    (native.parent / "__init__.py").touch()
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(root)
        patch.setenv("SERVERLESS_SORT_CHECK_BOUNDS", "1")
        patch.setenv("XDG_CACHE_HOME", str(root))
        yield importlib.import_module("checked_engine.native.probe_kernels")


@pytest.fixture
def out_of_bounds(probe):
    return sys.modules["checked_engine.native"].OutOfBounds


def arrays():
    """Views with room on both sides, so that only a check can notice an overrun."""
    views = [np.zeros(3 * SIZE, dtype)[SIZE : 2 * SIZE] for dtype in (np.uint8, np.int64)]
    return *views, np.zeros(SIZE, np.uint8)


@pytest.mark.parametrize("access", ACCESSES)
def test_an_access_may_reach_the_last_item_and_no_further(access, probe, out_of_bounds):
    how, (name, count) = list(ACCESSES).index(access), ACCESSES[access]
    probe.touch(how, 0, *arrays())
    probe.touch(how, SIZE - count, *arrays())
    for at in (-1, SIZE - count + 1, 2**62):
        data, words, roomy = arrays()
        with pytest.raises(out_of_bounds, match=rf"kernel touch .* {name}\[{at}:{at + count}\]"):
            probe.touch(how, at, data, words, roomy + 1)
        assert not data.base.any()
        assert not words.base.any()


def test_a_constant_table_is_checked(probe, out_of_bounds):
    assert probe.touch(TABLE, 99, *arrays()) == 99
    with pytest.raises(out_of_bounds, match=r"kernel touch .* constant table"):
        probe.touch(TABLE, 100, *arrays())


def test_a_read_only_array_is_not_written(probe, out_of_bounds):
    data, words, roomy = arrays()
    data.flags.writeable = False
    probe.touch(0, 0, data, words, roomy)
    with pytest.raises(out_of_bounds, match="0 writable"):
        probe.touch(1, 0, data, words, roomy)


def test_a_prefetch_may_go_anywhere(probe):
    assert probe.touch(PREFETCH, 2**40, *arrays()) == 0


def test_arithmetic_wraps(probe):
    data = np.frombuffer(b"NA" + bytes(6), np.uint8)
    product = (int.from_bytes(b"NA", "little") | 1 << 61) * 0x61C8864680B583EB
    assert probe.overflow(data, 0) == product % 2**64 >> 56

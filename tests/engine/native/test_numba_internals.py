"""What we assume of Numba beyond its documentation. If one of these fails, see native/numba_internals.py."""

import ctypes
import re
from array import array
from pathlib import Path

import llvmlite.binding as llvm
import pytest

import airflow_provider_serverless_sort as package
from airflow_provider_serverless_sort.engine.native.numba_internals import kernel_module
from airflow_provider_serverless_sort.engine.native.primitives import count_bits
from airflow_provider_serverless_sort.engine.native.targets import host_target


def product_bits(left: int, right: int) -> int:
    return count_bits(left * right)


@pytest.fixture(scope="module")
def module():
    return kernel_module(product_bits)


def test_a_compiled_function_takes_a_result_an_exception_and_its_arguments(module):
    (body,) = re.findall(r"call i32 @(\S+)\(", str(module.get_function("product_bits")))
    function = module.get_function(body.strip('"'))
    assert not function.is_declaration, "Numba names its functions differently now."
    assert str(function.global_value_type) == "i32 (ptr, ptr, ptr)", "Numba's calling convention has changed."


def test_a_compiled_function_needs_neither_python_nor_numba(module):
    needed = [one.name for one in module.functions if one.is_declaration and not one.name.startswith("llvm.")]
    assert not needed, "Numba no longer leaves out its runtime and its wrappers."


def test_a_kernel_can_call_a_primitive_and_may_overflow(module):
    assert "nsw" not in str(module).split(), "LLVM may still assume that nothing overflows."
    linker = llvm.create_mcjit_compiler(module.clone(), host_target().machine())
    linker.finalize_object()
    entry = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p)(linker.get_function_address("product_bits"))
    block = array("q", [0, 7, 2**62])
    assert entry(block.buffer_info()[0]) == 0
    assert block[0] == 2


def test_only_one_file_imports_numba():
    sources = Path(package.__file__).parent.rglob("*.py")
    importers = [path.name for path in sources if re.search(r"(import|from) numba\b", path.read_text())]
    assert importers == ["numba_internals.py"]

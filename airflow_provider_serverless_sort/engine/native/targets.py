"""The kinds of machine that kernels are compiled for."""

import functools
import os
from typing import Any, NamedTuple


class Target(NamedTuple):
    #: LLVM's name for the architecture and operating system.
    triple: str
    #: One of few processor levels, so that the code runs on many machines. Empty means the lowest.
    cpu: str = ""

    def machine(self) -> Any:
        """Returns LLVM's code generator for this target, whichever machine it runs on."""
        import llvmlite.binding as llvm

        if self == host_target():
            # The other processors' code generators would add some 6 MB to every worker.
            llvm.initialize_native_target()
            llvm.initialize_native_asmprinter()
        else:
            llvm.initialize_all_targets()
            llvm.initialize_all_asmprinters()
        llvm.initialize_native_asmparser()
        target = llvm.Target.from_triple(self.triple)
        return target.create_target_machine(cpu=self.cpu, opt=3, reloc="pic", codemodel="small", jit=True)


_AVX2 = "x86-64-v3"
_LINUX_X86 = Target("x86_64-unknown-linux-gnu")
_LINUX_ARM = Target("aarch64-unknown-linux-gnu")
_MACOS_ARM = Target("arm64-apple-macosx11.0.0")
_BY_SYSTEM = {
    ("Linux", "x86_64"): _LINUX_X86,
    ("Linux", "aarch64"): _LINUX_ARM,
    ("Darwin", "arm64"): _MACOS_ARM,
}

#: What a remote worker may turn out to be. One cluster can mix them.
WORKER_TARGETS = (_LINUX_X86._replace(cpu=_AVX2), _LINUX_X86, _LINUX_ARM)
WHEEL_TARGETS = (*WORKER_TARGETS, _MACOS_ARM)


@functools.cache
def host_target() -> Target:
    import llvmlite.binding as llvm

    system = os.uname()
    target = _BY_SYSTEM.get((system.sysname, system.machine)) or Target(llvm.get_process_triple())
    if system.machine == "x86_64":
        features = llvm.get_host_cpu_features()
        if all(features.get(name) for name in ("avx2", "bmi2", "lzcnt", "movbe")):
            return target._replace(cpu=_AVX2)
    return target

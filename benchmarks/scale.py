"""CPU time and the largest process in sorts of 1 GB and 10 GB with `worker_memory=512`. Needs 35 GB free."""

import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from .measuring import apart

PROGRAM = str(Path(sys.executable).with_name("serverless-sort"))


def run(*arguments):
    """The command's result, and the CPU seconds and the largest resident MB of it and all that it started."""
    result = json.loads(subprocess.check_output([PROGRAM, *map(str, arguments), "--json"]))
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return result, usage.ru_utime, usage.ru_stime, usage.ru_maxrss // 1024


def main():
    for gigabytes in (1, 1, 1, 10):
        with tempfile.TemporaryDirectory() as folder:
            source, target = Path(folder, "in.tsv"), Path(folder, "out.tsv")
            run("teragen", source, "--rows", gigabytes * 10**7)
            result, user, system, largest = apart(
                run, "sort", source, target, "--key", 0, "--worker-memory", 512
            )
            run("validate", target, "--key", 0, "--against", source)
        print(
            f"{gigabytes} GB: {result['seconds']:.1f} s, {(user + system) / gigabytes:.2f} CPU-s/GB "
            f"({user / gigabytes:.2f} user, {system / gigabytes:.2f} system), largest process {largest} MB",
            flush=True,
        )


if __name__ == "__main__":
    main()

"""Runs the property tests on new seeds, and sorts damaged files and runs.

Cases run in a child process. A crash, a hang or a traceback is printed with its seed, and the run goes on.
"""

import argparse
import faulthandler
import inspect
import itertools
import logging
import multiprocessing
import random
import sys
import tempfile
import time
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

from airflow_provider_serverless_sort.engine.native.objects import all_objects
from tests.engine.formats.joined import test_joined_properties
from tests.engine.formats.text import test_json_paths, test_scanner
from tests.engine.jobs import mutated_files, test_properties, test_real_writers
from tests.engine.keys import test_keys, test_modifiers
from tests.engine.shuffle import mutated_runs

CHECKS = {
    name.removeprefix("check_"): check
    for module in (
        mutated_files,
        mutated_runs,
        test_properties,
        test_real_writers,
        test_joined_properties,
        test_json_paths,
        test_keys,
        test_modifiers,
        test_scanner,
    )
    for name, check in vars(module).items()
    if name.startswith("check_")
}
HANG_SECONDS = 60


def _run_case(check, seed, folder, hang_seconds):
    """Runs in the child. Returns the traceback of a failure, or None."""
    logging.disable()
    faulthandler.enable()
    faulthandler.dump_traceback_later(hang_seconds, exit=True)
    try:
        if "folder" in inspect.signature(check).parameters:
            check(seed, folder)
        else:
            check(seed)
    except BaseException:
        return traceback.format_exc(-4)[-2000:]
    finally:
        faulthandler.cancel_dump_traceback_later()
    return None


def outcomes(cases, hang_seconds=HANG_SECONDS):
    """For each (check, seed): the two, and what went wrong or None. A child that dies is replaced."""
    cases = iter(cases)
    while True:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
            for check, seed in cases:
                try:
                    with tempfile.TemporaryDirectory() as folder:
                        failure = child.submit(_run_case, check, seed, Path(folder), hang_seconds).result()
                except BrokenProcessPool:
                    yield check, seed, f"It crashed, or hung for {hang_seconds} s. Its stack is on stderr."
                    break
                yield check, seed, failure
            else:
                return


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.engine.jobs.fuzz", description=__doc__)
    parser.add_argument("seconds", type=float, help="how long to run; each check runs at least once")
    parser.add_argument("--only", action="append", choices=CHECKS, help="a check to run (default: all)")
    parser.add_argument("--seed", type=int, default=random.randrange(2**32), help="the first seed")
    arguments = parser.parse_args()
    # Compiling would otherwise count towards a hang.
    all_objects()
    deadline = time.monotonic() + arguments.seconds
    later_seeds = itertools.takewhile(
        lambda seed: time.monotonic() < deadline, itertools.count(arguments.seed + 1)
    )
    seeds = itertools.chain([arguments.seed], later_seeds)
    cases = ((CHECKS[name], seed) for seed in seeds for name in arguments.only or CHECKS)
    tried, failed = Counter(), Counter()
    for check, seed, failure in outcomes(cases):
        name = check.__name__.removeprefix("check_")
        tried[name] += 1
        if failure:
            failed[name] += 1
            print(f"FAILED: {parser.prog} 0 --only {name} --seed {seed}\n{failure}", flush=True)
    print(f"Seeds from {arguments.seed}:")
    for name, count in tried.items():
        print(f"{name:24}{count:8} cases{failed[name]:6} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())

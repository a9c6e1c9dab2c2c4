import os
import signal
import sys
import time

import pytest

from tests.engine.jobs import fuzz


@pytest.mark.parametrize("name", [name for name in fuzz.CHECKS if name.startswith("mutated")])
def test_damage_gives_a_result_or_a_clear_error(name):
    cases = [(fuzz.CHECKS[name], seed) for seed in range(40)]
    assert {seed: failure for _, seed, failure in fuzz.outcomes(cases) if failure} == {}


def misbehave(seed):
    if seed == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    if seed == 2:
        time.sleep(600)
    if seed == 3:
        raise KeyError("unforeseen")
    if seed == 4:
        sys.exit("gone")


def test_a_crash_a_hang_and_a_traceback_are_reported_and_the_run_goes_on():
    cases = [(misbehave, seed) for seed in range(6)]
    failures = {seed: failure for _, seed, failure in fuzz.outcomes(cases, hang_seconds=2)}
    assert [seed for seed, failure in failures.items() if not failure] == [0, 5]
    assert "crashed" in failures[1]
    assert "hung" in failures[2]
    assert "KeyError: 'unforeseen'" in failures[3]

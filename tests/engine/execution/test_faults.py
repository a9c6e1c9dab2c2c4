import pytest

from tests.engine.execution.fault_run import FAULTS, run_trial


@pytest.mark.parametrize("seed", range(len(FAULTS)), ids=FAULTS)
def test_a_sort_that_meets_faults_is_exact_or_fails_clearly(seed):
    happened = run_trial(seed)
    assert happened["exact"] + happened["clear error"] == 1

"""The examples in the first release's manual run unchanged. `manual/` holds them, a file for each page."""

from pathlib import Path

import pytest

from tests.support.manual import assert_runs

PROGRAMS = sorted(Path(__file__).with_name("manual").glob("*.txt"))


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.stem)
def test_released_examples_run(program, tmp_path):
    assert_runs(program.read_text(), tmp_path)

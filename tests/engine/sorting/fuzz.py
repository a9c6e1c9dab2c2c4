"""`python -m tests.engine.sorting.fuzz SECONDS`: the property tests on new seeds, and damaged input."""

import faulthandler
import random
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

from tests.engine.records.test_keys import check_dates, check_junk, check_numbers
from tests.engine.records.test_scanner import check_against_python_csv
from tests.engine.sorting.test_properties import check_damaged, check_random_json, check_random_table


def main(seconds):
    faulthandler.enable()
    deadline, passed, failed = time.monotonic() + seconds, Counter(), 0
    with tempfile.TemporaryDirectory() as root:
        pure = [check_against_python_csv] * 20 + [check_numbers, check_dates, check_junk]
        on_files = [check_random_table, check_random_json, check_damaged, check_damaged]
        while time.monotonic() < deadline and failed < 5:
            for check in pure + on_files:
                seed = random.randrange(2**32)
                try:
                    with tempfile.TemporaryDirectory(dir=root) as folder:
                        check(seed, Path(folder)) if check in on_files else check(seed)
                    passed[check.__name__] += 1
                except Exception:
                    failed += 1
                    print(f"{check.__name__}({seed}) failed:\n{traceback.format_exc(-3)[-1500:]}")
    print(dict(passed))
    return failed


if __name__ == "__main__":
    sys.exit(main(float(sys.argv[1])))

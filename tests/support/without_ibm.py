"""A pytest plugin that skips what needs the extra `ibm`, which Airflow's constraints do not allow."""

import re

import pytest

#: An exception's line in a failure's report. A failed assertion that only quotes these words is no match.
_LACKS_IBM = re.compile(
    r"^E +(ModuleNotFoundError: No module named 'ibm_|[\w.]+(Error|Exception): .* needs IBM's libraries)",
    re.MULTILINE,
)


def _skipped_if_it_lacks_ibm(report):
    if report.failed and _LACKS_IBM.search(report.longreprtext):
        report.outcome = "skipped"
        report.longrepr = (report.fspath, 0, "needs the extra [ibm]")
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _skipped_if_it_lacks_ibm((yield))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _skipped_if_it_lacks_ibm((yield))

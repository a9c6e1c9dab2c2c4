import os
import signal
import subprocess
import sys
import termios

import pytest

from airflow_provider_serverless_sort import cli


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_terminal_shows_progress_and_a_signal_stops_the_workers(stuck_sort, stop):
    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    command = [sys.executable, "-m", cli.__name__, "sort", stuck_sort.input_path, stuck_sort.output_path]
    with subprocess.Popen(
        [*command, "--key", "id", "--mappers", "2"],
        env=os.environ | stuck_sort.store.variables,
        stderr=terminal,
        start_new_session=True,
    ) as process:
        os.close(terminal)
        stuck_sort.wait_until_stuck()
        shown = b""
        while b"map 0/2" not in shown:
            shown += os.read(screen, 4096)
        # As a terminal does for Ctrl-C, signal the whole process group.
        os.killpg(process.pid, stop)
        while b"serverless-sort: cancelled" not in shown:
            shown += os.read(screen, 4096)
    os.close(screen)
    assert process.returncode == 1
    assert b"Traceback" not in shown
    stuck_sort.assert_stopped_cleanly()

"""A sort that a test can kill or suspend."""

import json
import os
import signal
import subprocess
import sys
import tempfile

from tests.engine.execution.scripted import wait_for

HANG_SECONDS = 120
_SORT = """
import json, sys
from airflow_provider_serverless_sort import engine
try:
    print(json.dumps(engine.sort(**json.loads(sys.argv[1])).summary()))
except engine.SortError as error:
    print(json.dumps({"error": type(error).__name__, "message": str(error)}))
"""


class Sort:
    """A coordinator in a process of its own, which first runs the code `setup`."""

    def __init__(self, options, variables, setup=""):
        self._temporary = tempfile.TemporaryDirectory()
        self._printed = None
        self.process = subprocess.Popen(
            [sys.executable, "-c", setup + _SORT, json.dumps(options)],
            env=os.environ | variables | {"TMPDIR": self._temporary.name},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )

    def result(self):
        """Its summary or its error; None if it was killed."""
        if self._printed is None:
            try:
                self._printed, logged = self.process.communicate(timeout=HANG_SECONDS)
            finally:
                self.process.kill()
            wait_for(lambda: not os.listdir(self._temporary.name))
            self._temporary.cleanup()
            assert self.process.returncode in (0, -signal.SIGKILL), (self.process, logged.decode())
        return json.loads(self._printed) if self.process.returncode == 0 else None

"""Finds and runs the Python examples in a page of the manual."""

import os
import re
import subprocess
import sys
from pathlib import Path


def examples(page: Path) -> str:
    """The page's Python blocks as one program, without those that are marked as needing a cloud."""
    blocks = re.findall(r"(?<!<!-- needs a cloud -->\n)^```python\n(.*?)^```", page.read_text(), re.M | re.S)
    return "\n".join(blocks)


def assert_runs(program: str, folder: Path) -> None:
    (folder / "page.py").write_text(program)
    environment = os.environ | {"AIRFLOW_HOME": str(folder / "airflow")}
    done = subprocess.run(
        [sys.executable, "page.py"], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr

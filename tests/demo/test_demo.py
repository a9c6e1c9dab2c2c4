import os
import socket
import subprocess
import sys

from tests.support.airflow_home import DAGS

DEMO = [sys.executable, "-m", "airflow_provider_serverless_sort.demo"]


def test_the_demo_prints_a_summary_and_leaves_only_its_report(tmp_path):
    report = tmp_path / "report.html"
    command = [*DEMO, "run", DAGS / "terasort.py", "--rows", "1000", "--report", report]
    done = subprocess.run(command, env=os.environ | {"TMPDIR": str(tmp_path)}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "checksum 1fddb1c5b17" in done.stdout
    assert done.stdout.endswith(f"Report: {report}\n")
    assert "Sorted 1,000 rows" in report.read_text()
    assert [file for file in tmp_path.rglob("*") if file.suffix in (".db", ".tsv")] == []


def test_a_busy_port_is_refused_with_the_remedy():
    with socket.create_server(("127.0.0.1", 0)) as busy:
        command = [*DEMO, "ui", DAGS, "--port", str(busy.getsockname()[1])]
        done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert "make ui PORT=" in done.stderr

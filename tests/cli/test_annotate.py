import json
import subprocess
import sys

import pytest

from airflow_provider_serverless_sort import cli, metabolomics
from airflow_provider_serverless_sort.engine.errors import UsageError
from tests.support.spectra import SMALL


def annotate(*words):
    command = [sys.executable, "-m", cli.__name__, "annotate", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True)


def test_annotate(tmp_path):
    data = metabolomics.generate(tmp_path, SMALL)
    with open(data.formulas_path, "a") as file:
        file.write("2C21H12O7,irregular\n")
    paths = data.imzml_path, data.formulas_path, tmp_path / "out"

    done = annotate(*paths, "--adducts", "+H,+K", "--adducts=-H2O+H", "--resolving-power", "140000", "--json")
    assert done.returncode == 0, done.stderr
    summary = json.loads(done.stdout)
    assert (summary["ions"], summary["rejected_formulas"]) == (120, 1)
    assert summary["fdr_10"] >= sum(adduct != "+Na" for _, adduct in data.planted)
    assert "rejected_formulas.csv" in done.stderr

    done = annotate(*paths, "--polarity", "negative")
    assert done.returncode == 2
    assert done.stderr.startswith("serverless-sort: The data set declares positive mode")


def test_without_the_extra_the_message_names_it(monkeypatch):
    monkeypatch.delitem(sys.modules, f"{metabolomics.__name__}.synthetic")
    monkeypatch.setitem(sys.modules, "pyimzml.ImzMLWriter", None)
    with pytest.raises(UsageError, match=r"\[metabolomics\]"):
        metabolomics.generate("unused")

import tomllib
from importlib.metadata import version
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from airflow_provider_serverless_sort.engine.errors import UsageError
from airflow_provider_serverless_sort.engine.image import requirements
from airflow_provider_serverless_sort.engine.image.requirements import (
    installed_versions,
    listed_versions,
    worker_requirements,
)

PROJECT = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text())["project"]
COORDINATOR_ONLY = {"apache-airflow", "ibm-code-engine-sdk", "markupsafe", "matplotlib", "packaging", "tqdm"}


def names(lines):
    return {Requirement(line).name for line in lines}


def test_workers_get_every_dependency_that_is_not_only_the_coordinators():
    assert names(PROJECT["dependencies"]) - COORDINATOR_ONLY <= names(requirements.LIBRARIES)
    for extra, libraries in requirements.EXTRAS.items():
        assert names(PROJECT["optional-dependencies"][extra]) - COORDINATOR_ONLY == set(libraries)


def test_libraries_have_the_versions_that_are_installed_here():
    lines = worker_requirements("aws_lambda", installed_versions())
    assert {f"{name}=={version(name)}" for name in ("lithops", "llvmlite", "numpy", "pyarrow")} <= set(lines)
    assert "awslambdaric" in names(lines)
    assert not names(lines) & {"apache-airflow", "numba"}


def test_an_extra_is_left_out_unless_the_coordinator_has_all_of_it():
    assert "pandas" not in names(worker_requirements("k8s", {"pandas": "3.0.5"}))
    ibm = {"ibm-cloud-sdk-core": "3.28.0", "ibm-cos-sdk": "2.16.2"}
    assert "ibm-cos-sdk==2.16.2" in worker_requirements("k8s", ibm)


def test_an_added_library_gets_the_coordinators_version_unless_it_names_one():
    added = ["Scikit_Learn", "nltk[corenlp]", "NumPy<2.3", "unknown"]
    lines = worker_requirements("k8s", {"scikit-learn": "1.7.2", "nltk": "3.9", "numpy": "2.4.4"}, added)
    assert {"Scikit_Learn==1.7.2", "nltk[corenlp]==3.9", "NumPy<2.3", "unknown"} <= set(lines)
    assert "numpy" not in names(lines)


@pytest.mark.parametrize("text", ["", "--pre", "a\nb", "a @ file:///a\n--pre", "a b", "./folder"])
def test_an_added_library_is_one_requirement_and_no_option_of_pip(text):
    with pytest.raises(UsageError, match="is not a requirement"):
        worker_requirements("k8s", {}, [text])


def test_versions_are_read_from_a_freeze_or_a_constraints_file(tmp_path):
    path = tmp_path / "freeze.txt"
    path.write_text(
        "\ufeffPyArrow==23.0.1\r\n# numpy==1.0\n-e /src\nmine @ file:///src\n\ntorch==2.9.1+cpu\n"
        "backports.zstd==1.2 ; python_version < '3.14'\nisal == 1.8.0 \\\n  --hash=sha256:00\nodd==\n"
    )
    expected = {"pyarrow": "23.0.1", "torch": "2.9.1", "backports-zstd": "1.2", "isal": "1.8.0"}
    assert listed_versions(str(path)) == expected
    path.write_text("numpy>=2\n")
    with pytest.raises(UsageError, match="has no line like"):
        listed_versions(str(path))
    with pytest.raises(UsageError, match="Cannot read"):
        listed_versions(str(tmp_path / "missing"))

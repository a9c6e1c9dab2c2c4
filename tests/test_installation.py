"""The package as users get it: installed outside the checkout."""

import json
import os
import shutil
import site
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[1]
UV = [sys.executable, "-m", "uv", "--quiet"]
PACKAGE = "airflow_provider_serverless_sort"
EXTRAS = ["ibm_botocore", "ibm_cloud_sdk_core", "matplotlib", "numba", "pandas", "scipy"]


def output_of(*command, **settings):
    done = subprocess.run(command, capture_output=True, text=True, **settings)
    assert done.returncode == 0, done.stderr
    return done.stdout


def wheel(folder):
    output_of(*UV, "build", "--wheel", "--out-dir", folder, CHECKOUT)
    return next(folder.glob("*.whl"))


def git_url(folder):
    """A repository of the work tree, since the checkout's own history may lag or be absent."""
    shutil.copytree(CHECKOUT / PACKAGE, folder / PACKAGE)
    for name in ("pyproject.toml", "hatch_build.py", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(CHECKOUT / name, folder)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "Test"]):
        output_of(*git, *command)
    return f"git+{folder.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installed_copy_sorts_a_file(source, tmp_path):
    python = tmp_path / "venv/bin/python"
    output_of(*UV, "venv", "--python", sys.executable, tmp_path / "venv")
    output_of(
        *UV, "pip", "install", "--python", python, "--no-deps", source(tmp_path / "source"), cwd=tmp_path
    )
    # The dependencies are borrowed. A path added in this way does not bring the editable install with it.
    (next(tmp_path.glob("venv/lib/*/site-packages")) / "borrowed.pth").write_text(site.getsitepackages()[0])
    # The extras are hidden, and the cache is empty, so the kernels can only be the wheel's.
    hide = f"import sys; sys.modules.update(dict.fromkeys({EXTRAS}))"
    (next(tmp_path.glob("venv/lib/*/site-packages")) / "hidden.pth").write_text(hide)
    bare = {**os.environ, "XDG_CACHE_HOME": str(tmp_path / "cache"), "PYTHONPATH": ""}
    found = output_of(python, "-c", f"import {PACKAGE}; print({PACKAGE}.__file__)", cwd=tmp_path, env=bare)
    assert Path(found).is_relative_to(tmp_path / "venv")

    (tmp_path / "in.csv").write_text("k\n3\n10\n2\n")
    command = [python.with_name("serverless-sort"), "sort", "in.csv", "out.csv", "--key", "k", "--json"]
    options = ["--mappers", "2", "--reducers", "2", "--report", "report.html"]
    assert json.loads(output_of(*command, *options, cwd=tmp_path, env=bare))["rows"] == 3
    assert (tmp_path / "out.csv").read_text() == "k\n2\n3\n10\n"
    assert "image/svg" in (tmp_path / "report.html").read_text()
    output_of(python, "-m", f"{PACKAGE}.engine.native", "--all", cwd=tmp_path, env=bare)


@pytest.mark.parametrize("pins", sorted(CHECKOUT.glob("tests/constraints/*.txt")), ids=lambda pins: pins.stem)
def test_it_resolves_under_airflows_constraints_beside_the_amazon_provider(pins):
    extras = [f"--extra={name}" for name in ("compiler", "kubernetes", "metabolomics")]
    command = [*UV, "pip", "compile", "--python-version=3.12", "--constraint", pins, *extras]
    output_of(*command, "pyproject.toml", "-", input="apache-airflow-providers-amazon", cwd=CHECKOUT)


def providers():
    from airflow.providers_manager import ProvidersManager

    return {name: provider.version for name, provider in ProvidersManager().providers.items()}


def test_airflow_lists_the_provider(airflow_home):
    from airflow_provider_serverless_sort import __version__

    assert airflow_home.call(providers)["airflow-provider-serverless-sort"] == __version__

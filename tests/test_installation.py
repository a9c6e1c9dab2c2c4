"""The package as users get it: installed outside the checkout."""

import json
import shutil
import site
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[1]
UV = [sys.executable, "-m", "uv", "--quiet"]
PACKAGE = "airflow_provider_serverless_sort"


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
    found = output_of(python, "-c", f"import {PACKAGE}; print({PACKAGE}.__file__)", cwd=tmp_path)
    assert Path(found).is_relative_to(tmp_path / "venv")

    (tmp_path / "in.csv").write_text("k\n3\n10\n2\n")
    command = [python.with_name("serverless-sort"), "sort", "in.csv", "out.csv", "--key", "k", "--json"]
    assert json.loads(output_of(*command, "--mappers", "2", "--reducers", "2", cwd=tmp_path))["rows"] == 3
    assert (tmp_path / "out.csv").read_text() == "k\n2\n3\n10\n"


def providers():
    from airflow.providers_manager import ProvidersManager

    return {name: provider.version for name, provider in ProvidersManager().providers.items()}


def test_airflow_lists_the_provider(airflow_home):
    from airflow_provider_serverless_sort import __version__

    assert airflow_home.call(providers)["airflow-provider-serverless-sort"] == __version__

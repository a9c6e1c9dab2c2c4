"""The options of building the worker image."""

import re
import sys
from typing import Any

from ..environment import Environment
from ..image.builders import BUILDERS
from ..image.registries import ImageName
from ..image.requirements import BACKENDS
from .base import Option, Options, required
from .kinds import OnePath, Strings, Switch, Text, Word


class _ImageName(Text[str]):
    def convert(self, value: Any) -> str:
        text = super().convert(value)
        ImageName.parse(text)
        return text


class _Repository(_ImageName):
    def convert(self, value: Any) -> str:
        text = super().convert(value)
        if ":" in text.rpartition("/")[2]:
            raise ValueError("leave out the tag, which follows from the Python version")
        return text


class _PythonVersion(Text[str]):
    def convert(self, value: Any) -> str:
        text = super().convert(value)
        if not re.fullmatch(r"3\.(1[1-9]|[2-9][0-9])(\.[0-9]+)?", text):
            raise ValueError("give a version such as 3.12, and no older than 3.11")
        return text


class BuildWorkerOptions(Options):
    heading = "image"
    image: _ImageName = required(
        _ImageName("The `runtime` that sorts will name. On Lambda it is a plain name, with no registry."),
        kw_only=False,
    )
    backend: Word[str | None] = Word(
        "`aws_lambda`, `code_engine` or `k8s`. Default: the one in the Lithops settings.",
        choices=BACKENDS,
    )
    builder: Word[str | None] = Word(
        "`podman`, `docker` or `buildah`. Default: the first of these that works.", choices=BUILDERS
    )
    requirements: Strings = Strings(
        "Another library for workers, as pip takes it. A bare name gets the coordinator's version.",
        default=tuple,
        flag="--requirement",
        metavar="LIBRARY",
    )
    python: _PythonVersion = _PythonVersion(
        "The coordinator's Python, if it is not this one.",
        default=f"{sys.version_info.major}.{sys.version_info.minor}",
        metavar="VERSION",
    )
    versions_path: OnePath[str | None] = OnePath(
        "The coordinator's `pip freeze` or constraints file, if its libraries are not those installed here."
    )
    base_image: _Repository = _Repository(
        "Python's official images, or a mirror of them.", default="docker.io/library/python"
    )
    push: Switch[bool] = Switch("Push the image to its registry.", default=True)
    environment: Option[Environment, Environment] = Option("The Lithops settings.", default=Environment)

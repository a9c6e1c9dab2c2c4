"""The libraries in the worker image. This package is not among them: Lithops sends it with each job."""

from collections.abc import Iterable
from contextlib import suppress
from importlib.metadata import distributions

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from ..errors import UsageError

BACKENDS = ("aws_lambda", "code_engine", "k8s")
#: What every worker imports. Lithops pickles calls with cloudpickle, and errors with tblib.
LIBRARIES = (
    "backports.zstd; python_version < '3.14'",
    "boto3",
    "botocore",
    "cloudpickle",
    "cramjam",
    "isal",
    "lithops",
    "llvmlite",
    "msgspec",
    "numpy",
    "psutil",
    "pyarrow",
    "tblib",
    "xxhash",
)
#: What workers import for each extra. They get an extra if the coordinator has all of it.
EXTRAS = {
    "ibm": ("ibm-cloud-sdk-core", "ibm-cos-sdk"),
    "metabolomics": ("IsoSpecPy", "pandas", "pyimzML", "scipy"),
}


def worker_requirements(backend: str, versions: dict[str, str], added: Iterable[str] = ()) -> list[str]:
    """Returns lines for pip. A library has its version from `versions`, unless `added` says otherwise."""
    wanted = list(LIBRARIES)
    if backend == "aws_lambda":
        wanted.append("awslambdaric")
    for libraries in EXTRAS.values():
        if all(canonicalize_name(name) in versions for name in libraries):
            wanted += libraries
    by_name = {canonicalize_name(one.name): one for one in map(_parsed, [*wanted, *added])}
    for name, requirement in by_name.items():
        if name in versions and not requirement.specifier and not requirement.url:
            requirement.specifier = SpecifierSet(f"=={versions[name]}")
    return [str(by_name[name]) for name in sorted(by_name)]


def installed_versions() -> dict[str, str]:
    """The version of each library here, without a suffix such as `+cpu`, which no public index has."""
    versions: dict[str, str] = {}
    for distribution in distributions():
        # A damaged installation has no name or no version.
        with suppress(InvalidVersion, KeyError, TypeError, AttributeError):
            versions.setdefault(canonicalize_name(distribution.name), Version(distribution.version).public)
    return versions


def listed_versions(path: str) -> dict[str, str]:
    """Reads the `name==version` lines of a constraints file, or of the output of `pip freeze`."""
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            lines = file.read().splitlines()
    except OSError as error:
        raise UsageError(f"Cannot read the versions in {path}: {error.strerror}.") from None
    versions: dict[str, str] = {}
    for line in lines:
        name, _, rest = line.strip().partition("==")
        with suppress(InvalidRequirement, InvalidVersion, IndexError):
            version = Version(rest.replace(";", " ").split()[0])
            versions[canonicalize_name(Requirement(name).name)] = version.public
    if not versions:
        raise UsageError(f"{path} has no line like numpy==2.4.4. Give the output of `pip freeze`.")
    return versions


def _parsed(text: str) -> Requirement:
    with suppress(InvalidRequirement):
        if text.isprintable():
            return Requirement(text)
    raise UsageError(f"{text!r} is not a requirement. Give a name such as nltk, or nltk==3.9.1.")

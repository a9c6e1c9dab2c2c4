"""Builds the worker image for the coordinator's versions, and pushes it to where a sort will look."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from ..errors import UsageError
from ..execution.lithops.backends import find_backend, users_config
from ..execution.lithops.boot.lithops_internals import ecr_repository
from ..image import builders
from ..image.registries import Destination, ImageName, ecr_destination, registry_destination
from ..image.requirements import BACKENDS, installed_versions, listed_versions, worker_requirements
from ..options import accepts
from ..options.image import BuildWorkerOptions


@dataclass(frozen=True)
class BuildResult:
    backend: str
    #: What to name in the Lithops connection or configuration.
    runtime: str
    #: The image's full name, with its registry and tag.
    reference: str
    pushed: bool
    builder: str
    platform: str
    python: str
    libraries: list[str]

    def summary(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        built = f"{self.reference} for {self.backend}, with Python {self.python} on {self.platform}"
        if not self.pushed:
            return f"Built {built}. It was not pushed."
        return f"Pushed {built}.\nIn the Lithops connection or configuration, its runtime is {self.runtime}."


@accepts(BuildWorkerOptions)
def build_worker(options: BuildWorkerOptions) -> BuildResult:
    """Builds the worker image with Docker, Podman or buildah, and pushes it to where a sort will look."""
    config = _sorts_config(options)
    backend = config["lithops"]["backend"]
    versions = installed_versions()
    if options.versions_path:
        versions |= listed_versions(options.versions_path)
    libraries = worker_requirements(backend, versions, options.requirements)
    platform = _platform(config[backend])
    builder = builders.find_builder(options.builder)
    destination = _destination(options, config, versions["lithops"])
    # Logging in comes first, so that a wrong password does not cost a whole build.
    with builders.logged_in(builder, destination.login if options.push else None) as variables:
        builders.build(
            builder,
            destination.reference,
            platform=platform,
            python_image=f"{options.base_image}:{options.python}",
            libraries=libraries,
        )
        if options.push:
            builders.push(builder, destination.reference, variables)
    return BuildResult(
        backend=backend,
        runtime=options.image,
        reference=destination.reference,
        pushed=options.push,
        builder=builder,
        platform=platform,
        python=options.python,
        libraries=libraries,
    )


def _sorts_config(options: BuildWorkerOptions) -> dict[str, Any]:
    """The Lithops configuration that a sort would have, with this image as its runtime."""
    config = dict(options.environment.lithops_config or users_config())
    wanted = "Name one of aws_lambda, code_engine and k8s as the backend."
    if not config and not options.backend:
        raise UsageError(f"There is no Lithops configuration that says what to build the image for. {wanted}")
    if options.backend:
        config["lithops"] = _with_setting(config.get("lithops"), backend=options.backend)
    for name in BACKENDS:
        config[name] = _with_setting(config.get(name), runtime=options.image)
    backend = find_backend(replace(options.environment, lithops_config=config, in_process=False), None)
    if backend.limits.name not in BACKENDS:
        raise UsageError(f"There is no worker image for the back end {backend.limits.name}. {wanted}")
    if backend.config[backend.limits.name].get("rabbitmq_executor"):
        raise UsageError("The worker image runs as Kubernetes Jobs. Remove k8s.rabbitmq_executor to use it.")
    return backend.config


def _with_setting(section: object, **setting: str) -> object:
    """A section that is no mapping stays as it is, for `find_backend` to refuse."""
    section = section or {}
    return section | setting if isinstance(section, dict) else section


def _platform(settings: dict[str, Any]) -> str:
    """Lambda's setting is `architecture`, and Kubernetes' is `runtime_arch`."""
    is_arm = "arm64" in (settings.get("architecture"), settings.get("runtime_arch"))
    return "linux/arm64" if is_arm else "linux/amd64"


def _destination(options: BuildWorkerOptions, config: dict[str, Any], lithops_version: str) -> Destination:
    name = ImageName.parse(options.image)
    backend = config["lithops"]["backend"]
    if backend != "aws_lambda":
        return registry_destination(name, config[backend])
    if name.host:
        raise UsageError(
            f"On Lambda the image has a plain name, such as {name.path.rpartition('/')[2]}:{name.tag}, "
            "from which Lithops derives its ECR repository. Leave out the registry."
        )
    settings = config.get("aws", {}) | config[backend]
    repository = ecr_repository(name.path, settings, lithops_version)
    if not options.push:
        return Destination(f"{repository}:{name.tag}")
    return ecr_destination(repository, name.tag, settings)

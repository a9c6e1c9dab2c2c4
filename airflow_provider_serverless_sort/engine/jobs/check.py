"""`check`: try each permission that a sort needs, from this process and then from one real worker."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, Literal

from ..errors import AccessDenied, Cancelled, SortError, StorageError
from ..execution import Context, Job, Phase, backend_limits
from ..execution.control.scratch import default_place
from ..options import CheckOptions, accepts
from ..storage import Access, Store, Upload, find_inputs, is_remote, join, normalise, open_store
from ..storage.local import nearest_existing
from ..storage.paths import as_folder, locate
from ..storage.store import Retained

COORDINATOR = "coordinator"
WORKER = "worker"

_DATA = b"serverless-sort check\n"


@dataclass(frozen=True)
class Finding:
    """The outcome of trying one thing. A sort works despite a "warning"."""

    who: str
    action: str
    path: str
    status: Literal["ok", "failed", "warning", "not tried"]
    #: What went wrong, and what to do about it.
    advice: str = ""

    def __str__(self) -> str:
        line = f"{self.status:<10}{self.who:<12} {self.action}: {self.path}"
        return f"{line}\n{'':<10}{self.advice}" if self.advice else line


@dataclass(frozen=True)
class CheckResult:
    findings: list[Finding]

    @property
    def failures(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.status == "failed"]

    @property
    def ok(self) -> bool:
        return not self.failures

    @property
    def advice(self) -> str:
        """What to do about each failure, as one paragraph."""
        return " ".join(f"The {one.who} cannot {one.action}. {one.advice}" for one in self.failures)

    def summary(self) -> dict[str, Any]:
        return {"ok": self.ok, "findings": [asdict(finding) for finding in self.findings]}

    def __str__(self) -> str:
        return "\n".join(map(str, self.findings))


@dataclass(frozen=True)
class _Paths:
    """What is checked. The folders are the same unless there is a `scratch_path`."""

    output_folder: str
    scratch_folder: str
    input_file: str | None = None


@accepts(CheckOptions)
def check(options: CheckOptions) -> CheckResult:
    """Tries what a sort to `path` needs. What fails is in the result, with how to mend it, and is not raised.

    It writes a few small files under a hidden name and removes them. It never touches `path` itself.
    """
    environment = options.environment
    output_path = normalise(options.path)
    output_folder = _existing(default_place(output_path))
    scratch_folder = _existing(normalise(options.scratch_path)) if options.scratch_path else output_folder
    paths = _Paths(output_folder, scratch_folder)
    open_output = partial(open_store, access=environment.output_access)

    trial = _Trial(COORDINATOR)
    if trial.run("open the output", output_path, lambda: open_output(output_path).check_output(output_path)):
        if options.input_path is not None:
            paths = replace(paths, input_file=trial.find_input(options.input_path, environment.input_access))
        trial.try_paths(paths, partial(open_store, access=environment.input_access), open_output)

    if options.worker:
        backend = backend_limits(environment, options.worker_memory).name
        ready = CheckResult(trial.findings).ok
        trial.run("start a worker", backend, lambda: _try_worker(trial, paths, options), ready=ready)
    return CheckResult(trial.findings)


def _existing(folder: str) -> str:
    """On disk, returns the nearest folder that exists, so that the check creates none."""
    return as_folder(folder if is_remote(folder) else nearest_existing(folder))


def _try_worker(trial: "_Trial", paths: _Paths, options: CheckOptions) -> None:
    with Job(
        options.environment,
        beside=paths.output_folder,
        scratch_path=paths.scratch_folder,
        modules=[__name__],
        worker_memory=options.worker_memory,
        paths=[paths.input_file] if paths.input_file else [],
    ) as job:
        job.use_workers(1)
        [findings] = job.run(Phase("check", _check_from_worker, None, [paths]))
    trial.findings += findings


def _check_from_worker(context: Context, shared: None, paths: _Paths) -> list[Finding]:
    trial = _Trial(WORKER)
    trial.try_paths(paths, context.input_store, context.output_store)
    return trial.findings


class _Trial:
    """Collects the findings of one process."""

    def __init__(self, who: str) -> None:
        self.findings: list[Finding] = []
        self._who = who

    def run(
        self, action: str, path: str, request: Callable[[], object], rights: str = "", *, ready: bool = True
    ) -> bool:
        """Calls `request` if `ready`, and returns whether it worked. `rights` are the S3 actions it needs."""
        finding = Finding(self._who, action, path, "ok" if ready else "not tried")
        try:
            if ready:
                request()
        except (Cancelled, Retained):
            raise
        except SortError as error:
            grant = _how_to_grant(rights, path) if rights and isinstance(error, AccessDenied) else ""
            finding = replace(finding, status="failed", advice=f"{error} {grant}".strip())
        self.findings.append(finding)
        return finding.status == "ok"

    def find_input(self, input_path: Any, access: Access) -> str | None:
        """Returns the input's first file, if it can be found."""
        files: list[str] = []

        def find() -> None:
            files.extend(entry.path for entry in find_inputs(input_path, access))
            if not files:
                raise StorageError(f"There are no files in {input_path}.")

        shown = normalise(input_path if isinstance(input_path, str | os.PathLike) else input_path[0])
        return files[0] if self.run("find the input", shown, find, "s3:ListBucket s3:GetObject") else None

    def try_paths(
        self, paths: _Paths, open_input: Callable[[str], Store], open_output: Callable[[str], Store]
    ) -> None:
        if file := paths.input_file:
            self.run("read the input", file, lambda: open_input(file).read(file, 0, 1), "s3:GetObject")
        for folder in dict.fromkeys([paths.output_folder, paths.scratch_folder]):
            try:
                self._try_folder(open_output(folder), folder)
            except Retained as error:
                if folder == paths.scratch_folder:
                    self.findings.append(Finding(self._who, "store scratch", folder, "failed", str(error)))
                else:
                    reason = "The bucket would retain a test file."
                    self.findings.append(Finding(self._who, "write", folder, "not tried", reason))

    def _try_folder(self, store: Store, folder: str) -> None:
        """Undoing is tried before doing, so that nothing is made that could not be removed."""
        token = os.urandom(8).hex()
        path = join(folder, f"_serverless-sort-check-{token}")

        def run(action: str, request: Callable[[], object], rights: str, ready: bool = True) -> bool:
            return self.run(action, folder, request, rights, ready=ready)

        def abort_unknown_upload() -> None:
            try:
                store.abort_upload(Upload(path, token, id=token))
            except StorageError as error:
                # Any other refusal is about the made-up id, which a store looks at after the permission.
                if isinstance(error, AccessDenied) or error.transient:
                    raise

        def upload() -> None:
            started = store.start_upload(path, token, len(_DATA))
            try:
                store.write_part(started, 1, 0, _DATA)
                store.finish_upload(started, len(_DATA))
            finally:
                store.abort_upload(started)

        def delete_versions() -> None:
            if not store.delete_versions(path):
                raise AccessDenied("The bucket is versioned, so it will keep a billed copy of all scratch.")

        # Wrong keys, a wrong bucket or no network would fail every other request in the same way.
        if not run("list", lambda: next(store.scan(folder), None), "s3:ListBucket"):
            return
        store.check_scratch(folder)
        can_delete = run("delete", lambda: store.delete([path]), "s3:DeleteObject")
        can_abort = run("abort uploads", abort_unknown_upload, "s3:AbortMultipartUpload")
        run("list uploads", lambda: store.abort_upload(Upload(path, token)), "s3:ListBucketMultipartUploads")
        try:
            can_write = run("write", lambda: store.write(path, _DATA), "s3:PutObject", can_delete)
            run("read", lambda: store.read(path), "s3:GetObject", can_write)
            run("upload in parts", upload, "s3:ListMultipartUploadParts", can_write and can_abort)
        finally:
            with suppress(StorageError):
                store.delete([path])
        rights = "s3:ListBucketVersions s3:DeleteObjectVersion"
        if not run("delete old versions", delete_versions, rights, can_delete) and can_delete:
            self.findings[-1] = replace(self.findings[-1], status="warning")


def _how_to_grant(rights: str, path: str) -> str:
    if not is_remote(path):
        return f"Give this user access to {path}."
    location = locate(path)
    if location.region:
        role = "Content Reader" if set(rights.split()) <= {"s3:ListBucket", "s3:GetObject"} else "Writer"
        return f"Grant the {role} role on the bucket {location.bucket}."
    bucket = f"arn:aws:s3:::{location.bucket}"
    objects = f"{bucket}/{location.key}*"
    grants = []
    for right in rights.split():
        resource = bucket if right.startswith("s3:ListBucket") else objects
        grants.append(f"{right} on {resource}")
    return f"Allow {' and '.join(grants)}."

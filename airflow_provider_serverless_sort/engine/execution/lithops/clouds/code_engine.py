"""IBM Code Engine: defines the job that Lithops runs, and reads from a job run why a call has failed."""

from typing import Any

import requests
from ibm_cloud_sdk_core import ApiException
from ibm_cloud_sdk_core.authenticators import IAMAuthenticator

from ....errors import AccessDenied, JobFailed, SortError, UsageError
from ..boot import lithops_internals
from .cloud import REQUEST_SECONDS, Cloud, Inspection, Obstacle, Reporter, short_digest

_EXITED = "ContainerExitedCode"


class CodeEngine(Cloud):
    def __init__(self, config: dict[str, Any], reporter: Reporter) -> None:
        super().__init__(config, reporter)
        self._region = self.settings["region"]
        # It renews its token by itself.
        self._authenticator = IAMAuthenticator(
            self.settings["iam_api_key"], url=self.settings.get("iam_endpoint")
        )
        self._client: Any = None
        self._project = ""
        self._job = ""

    def prepare(self, executor: Any) -> None:
        self._client = lithops_internals.code_engine_client(executor)
        self._client.authenticator = self._authenticator
        self._client.set_http_config({"timeout": REQUEST_SECONDS})
        if endpoint := self.settings.get("api_endpoint"):
            self._client.set_service_url(endpoint)
        if not self._job:
            self._find_project(executor)
            self._define_job()
            self.reporter.preparing("")
        lithops_internals.adapt_code_engine(executor, self._project, self._job)

    def inspect(self, executor: Any, calls: list[int], has_started: bool) -> Inspection:
        name = lithops_internals.batch_job_name(executor)
        try:
            run = self._client.get_job_run(self._project, name).get_result()
        except ApiException as error:
            if error.status_code != 404:
                raise
            return Inspection(dict.fromkeys(calls, f"Its job run, {name}, was deleted."))
        status = run.get("status_details") or {}
        instances = status.get("indices_details") or {}
        inspection = Inspection()
        for index in calls:
            reason = instances.get(str(index), {}).get("last_failure_reason") or ""
            if "Image" in reason:
                inspection.obstacle = self.cannot_pull(reason)
            elif reason == "OOMKilled":
                inspection.ended[index] = "Its instance ran out of memory. Raise worker_memory."
            elif reason or run.get("status") == "failed":
                inspection.ended[index] = f"Its instance has failed ({reason or 'no reason given'})."
                if reason.startswith(_EXITED):
                    inspection.obstacle = self.obstacle_of_exit(int(reason.removeprefix(_EXITED)), "")
        if not (inspection.obstacle or inspection.ended or status.get("running") or status.get("succeeded")):
            inspection.obstacle = self._still_pending()
        return inspection

    def explain(self, error: Exception) -> SortError | None:
        if explained := super().explain(error):
            return explained
        if isinstance(error, requests.ConnectionError):
            return JobFailed(
                f"Cannot reach IBM Cloud: {error}. Check the region, iam_endpoint and the network."
            )
        if not isinstance(error, ApiException) or error.status_code not in (400, 401, 403):
            return None
        message = f"Code Engine in {self._region} refuses the request: {str(error.message).rstrip('.')}."
        if "quota" in message.lower():
            return JobFailed(f"{message} Delete finished job runs, lower max_workers, or raise the quota.")
        if error.status_code == 400:
            return UsageError(f"{message} Check resource_group_id and the code_engine settings.")
        return AccessDenied(
            f"{message} Give the API key's owner the Writer role on Code Engine in this resource group. To "
            "create the project it also needs Editor, and Viewer on the group."
        )

    def _find_project(self, executor: Any) -> None:
        if project := self.settings.get("project_id"):
            try:
                self._client.get_project(project)
            except ApiException as error:
                if error.status_code != 404:
                    raise
                # Lithops would go on to create another.
                raise UsageError(
                    f"There is no Code Engine project {project} in {self._region}. Set region in the Lithops "
                    "connection to the project's."
                ) from None
        self._project = lithops_internals.code_engine_project(executor)

    def _define_job(self) -> None:
        """Creates the job, named by a digest of its definition, so that none changes while it is in use."""
        definition = {
            "image_reference": self.settings["runtime"],
            "run_commands": lithops_internals.CONTAINER_COMMAND,
            "run_arguments": lithops_internals.CONTAINER_ARGUMENTS,
            "run_compute_resource_token_enabled": self.settings["compute_resource_token"],
            "run_mode": "task",
        }
        if login := self.registry_login():
            # A new password gets a new secret. With the API key mixed in, the name is no help in guessing it.
            secret = f"serverless-sort-registry-{short_digest([login, self.settings['iam_api_key']])}"
            self._create(self._client.create_secret, name=secret, format="registry", data=login)
            definition["image_secret"] = secret
        name = f"serverless-sort-{short_digest(definition)}"
        self._create(self._client.create_job, name=name, **definition)
        self._job = name

    def _create(self, request: Any, **fields: Any) -> None:
        """Does nothing if the object exists."""
        try:
            request(self._project, **fields)
        except ApiException as error:
            if error.status_code != 409:
                raise

    def _still_pending(self) -> Obstacle:
        return self.no_room(
            "its instances are still pending, and Code Engine's API does not say why",
            f"Most often it cannot pull the image {self.settings['runtime']}: check the name, the tag, and "
            "code_engine.docker_user and docker_password. Otherwise the project's quota is used up.",
        )

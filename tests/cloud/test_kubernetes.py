"""Lithops' real `k8s` back end, on a real API server and Job controller."""

import json
import re
import time
from pathlib import Path

import pytest
import yaml

from airflow_provider_serverless_sort.engine.errors import AccessDenied, JobFailed, UsageError
from tests.cloud import jobs
from tests.engine.execution.scripted import wait_for
from tests.support.containers import IMAGE

slow = pytest.mark.cloud

_MANUAL = (Path(__file__).parents[2] / "docs" / "deployment.md").read_text()
[RULES] = [yaml.safe_load(text) for text in re.findall(r"^ *rules:\n(.*?)```", _MANUAL, re.S | re.M)]


def rules_without(resource):
    return [rule for rule in RULES if resource not in rule["resources"]]


def post(cluster, kind, name, **fields):
    path = f"/api/v1/namespaces/{cluster.namespace}/{kind}"
    cluster.api.request("POST", path, {"metadata": {"name": name}, **fields})


def test_two_first_sorts_start_together_with_the_manuals_role(cluster, minio, caplog):
    cluster.kubelet.registry.private[IMAGE] = ("puller", "pull-word")
    post(cluster, "serviceaccounts", "sorter")
    environment = cluster.environment(
        minio, RULES, docker_user="puller", docker_password="pull-word", service_account="sorter"
    )
    results = jobs.sort_together([minio.new_folder(), minio.new_folder()], environment)
    assert [result.record.backend for result in results] == ["k8s", "k8s"]
    assert "could not be started" not in caplog.text
    assert {pod["spec"]["serviceAccountName"] for pod in cluster.kubelet.started.values()} == {"sorter"}
    jobs.assert_hidden(["pull-word", minio.secret_key], cluster.kubelet.started)
    wait_for(lambda: not cluster.jobs() and not cluster.secrets())


@pytest.mark.parametrize("how", ["evict", pytest.param("drain", marks=slow)])
def test_an_evicted_pod_takes_no_other_with_it(cluster, minio, tasks, how):
    def evict():
        pod = cluster.workers()[0]
        getattr(cluster, how)(pod)
        wait_for(lambda: pod not in cluster.workers())

    environment = cluster.environment(minio, RULES)
    assert jobs.interrupt(tasks, 3, minio.new_folder(), environment, evict) == 1


@slow
def test_a_pod_is_replaced_before_its_time_is_up(cluster, minio, tasks):
    environment = cluster.environment(minio, runtime_timeout=25, max_workers=2)
    jobs.outlast_calls(tasks.nap, minio.new_folder(), environment)


@slow
def test_a_sort_makes_do_with_the_pods_that_fit(cluster, minio):
    post(cluster, "resourcequotas", "small", spec={"hard": {"pods": "1"}})
    jobs.sort(minio.new_folder(), cluster.environment(minio, RULES, start_timeout=30), workers=3)


@slow
def test_a_node_that_is_on_its_way_and_then_its_slow_pull_are_waited_for(cluster, minio):
    announced = {}

    def event(pod, kind, reason):
        name = pod["metadata"]["name"]
        if (name, reason) not in announced:
            announced[name, reason] = time.monotonic()
            about = {"kind": "Pod", "name": name, "namespace": cluster.namespace}
            # The API lists events by name, and real names end in the time.
            name = f"{name}.{time.time_ns():x}"
            post(cluster, "events", name, involvedObject=about, type=kind, reason=reason, message=reason)
        return time.monotonic() - announced[pod["metadata"]["name"], reason]

    def is_unschedulable(pod):
        event(pod, "Warning", "FailedScheduling")
        return event(pod, "Normal", "TriggeredScaleUp") < 12

    cluster.kubelet.is_unschedulable = is_unschedulable
    cluster.kubelet.is_pulling = lambda pod: event(pod, "Normal", "Pulling") < 12
    jobs.start_a_worker(minio.new_folder(), cluster.environment(minio, RULES, start_timeout=5))


@slow
def test_the_namespace_that_was_asked_for_wins_over_the_kubeconfigs(cluster, minio):
    environment = cluster.environment(minio, namespace=cluster.namespace)
    file = Path(environment.lithops_config["k8s"]["kubecfg_path"])
    kubeconfig = json.loads(file.read_text())
    kubeconfig["contexts"][0]["context"]["namespace"] = "default"
    file.write_text(json.dumps(kubeconfig))
    jobs.start_a_worker(minio.new_folder(), environment)


@pytest.mark.parametrize(
    "settings", [{"start_timeout": 1}, pytest.param({}, marks=slow)], ids=["soon", "default"]
)
def test_an_image_that_cannot_be_pulled_is_named(cluster, minio, settings):
    cluster.kubelet.registry.private[IMAGE] = ("puller", "pull-word")
    environment = cluster.environment(minio, RULES, **settings)
    jobs.failure(
        UsageError, f"cannot pull the image {IMAGE}.*401.*docker_user", minio.new_folder(), environment
    )
    wait_for(lambda: not cluster.jobs())


@slow
def test_pods_that_fit_no_node_are_named(cluster, minio):
    cluster.kubelet.is_unschedulable = lambda pod: True
    environment = cluster.environment(minio, RULES)
    jobs.failure(JobFailed, "Insufficient memory.*lower worker_memory", minio.new_folder(), environment)


@slow
def test_a_quota_that_allows_no_pod_is_named(cluster, minio):
    post(cluster, "resourcequotas", "small", spec={"hard": {"limits.memory": "1Gi"}})
    jobs.failure(JobFailed, "exceeded quota: small", minio.new_folder(), cluster.environment(minio, RULES))


@slow
def test_a_missing_service_account_is_named(cluster, minio):
    environment = cluster.environment(minio, RULES, service_account="typo", start_timeout=5)
    jobs.failure(JobFailed, "typo.* not found", minio.new_folder(), environment)


@pytest.mark.parametrize("resource", ["jobs", "secrets"])
def test_a_coordinator_that_may_not_create_something_is_told(cluster, minio, resource):
    environment = cluster.environment(minio, rules_without(resource))
    jobs.failure(AccessDenied, f'cannot create resource "{resource}".*allow', minio.new_folder(), environment)
    wait_for(lambda: not cluster.jobs())


@slow
def test_a_coordinator_that_may_not_ask_why_pods_are_late_is_told(cluster, minio):
    cluster.kubelet.is_unschedulable = lambda pod: True
    environment = cluster.environment(minio, rules_without("pods"), start_timeout=3)
    jobs.failure(AccessDenied, 'cannot list resource "pods"', minio.new_folder(), environment)


@slow
def test_workers_that_the_bucket_refuses_are_named(cluster, minio):
    environment = cluster.environment(minio, RULES)
    store = environment.lithops_config["minio"]
    # Only the coordinator has an identity of its own.
    keys = "\n".join(f"aws_{name} = {store.pop(name)}" for name in ("access_key_id", "secret_access_key"))
    (Path.home() / ".aws").mkdir()
    (Path.home() / ".aws" / "credentials").write_text(f"[default]\n{keys}\n")
    pattern = "cannot use Lithops' bucket.*Unable to locate credentials.*k8s.service_account"
    jobs.failure(AccessDenied, pattern, minio.new_folder(), environment)


@slow
def test_a_missing_kubeconfig_is_named(cluster, minio):
    environment = cluster.environment(minio, kubecfg_path="/no/such/file")
    jobs.failure(UsageError, "no usable kubeconfig in /no/such/file", minio.new_folder(), environment)

"""The stand-in for Kubernetes behaves as the tests of the back end assume."""

import time

import pytest

from tests.support.containers import IMAGE

pytestmark = pytest.mark.cloud

SLEEP = "import time; time.sleep(600)"


def start_job(cluster, program):
    container = {"name": "main", "image": IMAGE, "command": ["python3", "-c", program]}
    pod = {"spec": {"restartPolicy": "Never", "containers": [container]}}
    job = {"metadata": {"name": "job"}, "spec": {"backoffLimit": 0, "template": pod}}
    cluster.api.request("POST", f"/apis/batch/v1/namespaces/{cluster.namespace}/jobs", job)


def status_with(text, objects):
    """Waits until the status of one of `objects()` mentions `text`, and returns that object."""
    while not (found := [item for item in objects() if text in str(item["status"])]):
        time.sleep(0.1)
    return found[0]


@pytest.mark.parametrize("how", ["evict", "drain"])
def test_an_evicted_pod_fails_a_job_that_allows_no_retry(cluster, how):
    start_job(cluster, SLEEP)
    getattr(cluster, how)(status_with("Running", cluster.pods)["metadata"]["name"])
    status_with("BackoffLimitExceeded", cluster.jobs)


def test_a_pod_waits_for_room_and_then_for_its_image(cluster):
    cluster.kubelet.is_unschedulable = lambda pod: True
    cluster.kubelet.registry.missing.add(IMAGE)
    start_job(cluster, "pass")
    status_with("Unschedulable", cluster.pods)
    cluster.kubelet.is_unschedulable = lambda pod: False
    status_with("ImagePullBackOff", cluster.pods)
    cluster.kubelet.registry.missing.clear()
    status_with("Complete", cluster.jobs)


def test_a_server_in_a_pod_gets_only_the_loopback_address(cluster):
    start_job(cluster, "import socket; s = socket.socket(); s.bind(('', 0)); print(s.getsockname()[0])")
    pod = status_with("Succeeded", cluster.pods)
    address = (cluster.kubelet.logs / pod["metadata"]["name"]).read_text().strip()
    assert address == "127.0.0.1"


def test_a_restricted_token_may_do_only_what_its_role_allows(cluster):
    from kubernetes import client, config

    rules = [{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}]
    api = config.new_client_from_config(str(cluster.kubeconfig(rules)))
    assert client.CoreV1Api(api).list_namespaced_pod(cluster.namespace).items == []
    with pytest.raises(client.ApiException, match="Forbidden"):
        client.BatchV1Api(api).list_namespaced_job(cluster.namespace)

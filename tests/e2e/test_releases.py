"""A mesh's life on a real cluster, in order, with no failed call from start to end."""

import os
import shutil
from datetime import datetime

import pytest

from e2e.cluster import Cluster, answers_in, patiently

pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def cluster(shared_stage):
    if not (os.environ.get("KUBECONFIG") and shutil.which("kubectl")):
        pytest.fail("This needs kubectl, and KUBECONFIG set to a cluster that it may use.")
    cluster = Cluster(shared_stage)
    cluster.checked = 0
    try:
        cluster.install()
        yield cluster
        print(f"\nIn all: {summary(cluster.seconds())}")
    finally:
        print(cluster.kubectl.attempt("get", "pods").stdout)
        cluster.remove()


@pytest.fixture(autouse=True)
def no_failed_call(cluster, request):
    yield
    assert {each.client for each in cluster.next_answers("chain")} == {"python", "stock", "http"}
    seconds = cluster.seconds()[cluster.checked :]
    cluster.checked += len(seconds)
    print(f"\n{request.node.name}: {summary(seconds)}")
    assert not [failure for second in seconds for failure in second["failures"]]
    statuses = (
        each for pod in cluster.pods() for each in pod["status"].get("containerStatuses", ())
    )
    assert not any(each["restartCount"] for each in statuses)


def summary(seconds):
    failed = sum(second["failed"] for second in seconds)
    return f"{answers_in(seconds).total():,} calls answered and {failed} failed in {len(seconds)} s"


def versions(cluster):
    return {each.version for each in cluster.next_answers("work")}


def test_a_rolling_update_of_a_skill(cluster):
    cluster.publish_keys("--renew")  # The kubelet passes it on during the next few tests.
    (old,) = cluster.ready_pods("record")

    cluster.set_service("record", "record", settings={"build": 2})
    cluster.deploy()

    (new,) = cluster.ready_pods("record")
    assert {each.pod for each in cluster.next_answers("record")} == {new} != {old}


def test_a_good_canary_is_promoted(cluster):
    cluster.set_service("work", "work_v2")
    cluster.deploy("--only", "work")
    assert versions(cluster) == {"1.0.0"}

    done = cluster.operate("rollout", "start", "work", "2.0.0", "--wait")

    assert done.returncode == 0, done.stdout + done.stderr
    cluster.kubectl(
        "delete",
        "deployment,service,configmap,pdb",
        "--selector",
        "skillway/service=work,skillway/version=1.0.0",
    )
    cluster.settle()
    assert versions(cluster) == {"2.0.0"}


def test_a_bad_canary_is_rolled_back(cluster):
    cluster.set_service("work", "work_v3")
    cluster.deploy("--only", "work")

    done = cluster.operate("rollout", "start", "work", "3.0.0", "--wait")

    assert done.returncode == 1
    assert "work 3.0.0 rolled back" in done.stdout, done.stdout + done.stderr
    assert versions(cluster) == {"2.0.0"}


def test_new_pods_get_their_share_within_five_seconds(cluster):
    (first,) = cluster.ready_pods("work-2")

    cluster.kubectl("scale", "deployment", "work-2-0-0", "--replicas", "3")
    cluster.settle()

    later = cluster.next_answers("work", seconds=6)
    pods, seconds = cluster.ready_pods("work-2"), cluster.seconds()
    assert len(pods) == 3
    for pod, since in pods.items():
        assert share(pod, later) == pytest.approx(1 / 3, abs=0.1)
        if pod != first:
            fair = next(s for s in seconds if share(pod, answers_in([s], "work")) > 0.25)
            waited = fair["until"] - datetime.fromisoformat(since).timestamp()
            print(f"\n{pod} had its share {waited:.1f} s after it was ready")
            assert waited < 5


def share(pod, answers):
    return sum(count for each, count in answers.items() if each.pod == pod) / (answers.total() or 1)


def test_a_read_only_pod_is_deleted_by_force(cluster):
    doomed = min(cluster.ready_pods("work-2"))

    cluster.kubectl("delete", "pod", doomed, "--force", "--grace-period", "0")
    cluster.settle()

    assert doomed not in {each.pod for each in cluster.next_answers("work")}


def test_a_fallback_answers_while_every_pod_is_gone(cluster):
    def servers():
        return {each.served_by for each in cluster.next_answers("primary")}

    assert servers() == {"primary"}

    cluster.kubectl("scale", "deployment", "primary-1-0-0", "--replicas", "0")
    cluster.settle()
    assert servers() == {"spare"}

    cluster.kubectl("scale", "deployment", "primary-1-0-0", "--replicas", "1")
    cluster.settle()
    assert servers() == {"primary"}


def test_running_routers_take_up_renewed_certificates(cluster):
    def have_renewed():
        logs = [cluster.kubectl("logs", pod) for pod in cluster.ready_pods("skillway-router")]
        return logs and all("using the new certificate" in log for log in logs)

    patiently(have_renewed)


def test_a_rolling_restart_of_the_routers(cluster):
    old = cluster.ready_pods("skillway-router")

    cluster.kubectl("rollout", "restart", "deployment", "skillway-router")
    cluster.settle()

    new = cluster.ready_pods("skillway-router")
    assert len(new) >= 2
    assert not new.keys() & old.keys()
    assert versions(cluster) == {"2.0.0"}
    assert (
        "started at 10% beside 2.0.0 (load)" in cluster.operate("rollout", "status", "work").stdout
    )

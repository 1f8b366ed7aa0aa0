"""The manifests, the shipped permissions and the watcher, against a real API server."""

import asyncio
import json
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from skillway import tasks
from skillway_router.discovery.kubernetes import EndpointSlices
from skillway_router.discovery.source import Sighting
from support import api_server
from support.slices import GONE, LEAVING, READY, STARTING, endpoint_slice

K8S = Path(__file__).parents[2] / "k8s"
KUSTOMIZATIONS = [K8S / "base", *sorted(K8S.glob("overlays/*"))]
ROUTER = "system:serviceaccount:skillway:skillway-router"
AWKWARD = {
    "on": "no",
    "n": "1_0",
    "run": "$(HOME)",
    "lines": "a\n---\nkind: Secret\u2028 é #",
    "0o7": 1e3,
}

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with api_server.running(tmp_path_factory.mktemp("cluster")) as server:
        server.kubectl("apply", "--kustomize", K8S / "base")
        server.kubectl("create", "serviceaccount", "default", "--namespace", "skillway")
        yield server


@pytest.fixture(scope="module")
def project(shared_stage):
    shared_stage.run("init")
    shared_stage.run("keys")
    entry = {"run": "tuned.py", "env": ["API_KEY"], "settings": {"extras": AWKWARD}}
    entry["kubernetes"] = {"max_replicas": 4, "resources": {"limits": {"memory": "64Mi"}}}
    services = {"no": entry, "word_count": {"run": "services.py"}}
    shared_stage.write("skillway.yaml", json.dumps({"services": services}))
    shared_stage.write(
        "tuned.py",
        "import pydantic, skillway\n"
        "class Settings(pydantic.BaseModel): extras: dict\n"
        "@skillway.skill(version='1.0.0-RC.1', settings=Settings)\n"
        "def tuned(): ...",
    )
    return shared_stage


def printed(project, *arguments):
    done = project.run("k8s", *arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def admit(server, text):
    """As the server would store it, if it takes it with no warning."""
    checks = ["--dry-run=server", "--validate=strict", "--warnings-as-errors", "--output", "json"]
    stored = json.loads(server.kubectl("apply", *checks, "--filename", "-", input=text))
    return stored.get("items", [stored])


def pod_of(deployment):
    metadata = {"name": deployment["metadata"]["name"], "namespace": "skillway"}
    spec = deployment["spec"]["template"]["spec"]
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def check_restricted(server, manifests):
    pods = [pod_of(each) for each in manifests if each["kind"] == "Deployment"]
    assert admit(server, json.dumps({"apiVersion": "v1", "kind": "List", "items": pods}))
    pods[0]["spec"]["containers"][0]["securityContext"]["capabilities"] = {}
    with pytest.raises(AssertionError, match='violates PodSecurity "restricted'):
        admit(server, json.dumps(pods[0]))


@pytest.mark.parametrize("folder", KUSTOMIZATIONS, ids=lambda folder: folder.name)
def test_the_shipped_manifests_are_valid_and_restricted(server, folder):
    manifests = admit(server, server.kubectl("kustomize", folder))

    check_restricted(server, manifests)
    assert "Secret" not in {each["kind"] for each in manifests}


def test_rendered_manifests_are_valid_and_restricted_and_values_stay_data(server, project):
    manifests = admit(server, printed(project, "render", "--image", "words:v1"))

    check_restricted(server, manifests)
    named = {(each["kind"], each["metadata"]["name"]): each for each in manifests}
    assert named["Service", "no-1-0-0-rc-1"]["metadata"]["labels"]["skillway/service"] == "no"
    stored = YAML(typ="safe").load(named["ConfigMap", "no-1-0-0-rc-1"]["data"]["skillway.yaml"])
    assert stored["services"]["no"]["settings"] == {"extras": AWKWARD}
    assert len(admit(server, printed(project, "secrets"))) == 5


def test_the_sqlite_overlay_is_what_render_makes(server, stage):
    def load(text):
        return {
            (each["kind"], each["metadata"]["name"]): each
            for each in YAML(typ="safe").load_all(text)
        }

    built_ins = [
        "skillway_skills.word_count",
        "skillway_skills.text_splitter",
        "skillway_agents.text_stats",
    ]
    rendered = load(printed(stage, "render", *built_ins, "--store", "sqlite"))
    overlay = load(server.kubectl("kustomize", K8S / "overlays/sqlite"))

    for each in (rendered, overlay):
        pod = each["Deployment", "skillway-router"]["spec"]["template"]["spec"]
        pod["volumes"].sort(key=lambda volume: volume["name"])
        each["RoleBinding", "skillway-router"]["subjects"][0].setdefault("namespace", "skillway")
    assert overlay == rendered


def test_a_new_contract_cannot_be_rolled_out_under_an_old_version(server, stage):
    def apply(image, code):
        stage.write("greet.py", f"import skillway\n@skillway.skill\ndef {code}")
        text = printed(stage, "render", "greet.py", "--only", "greet", "--image", image)
        return server.kubectl.attempt("apply", "--filename", "-", input=text)

    assert apply("greet:v1", "greet(name: str): return 1").returncode == 0
    assert apply("greet:v2", "greet(name: str): return 2").returncode == 0
    assert "a-new-contract-needs-a-new-version" in apply("greet:v3", "greet(id: int): ...").stderr


def test_the_router_may_only_read_the_endpoints_of_its_own_namespace(server):
    def rules(user, namespace):
        listing = server.kubectl("auth", "can-i", "--list", "--as", user, "--namespace", namespace)
        return {" ".join(line.split()) for line in listing.splitlines()}

    anyones = rules("system:serviceaccount:skillway:default", "skillway")

    assert rules(ROUTER, "skillway") - anyones == {
        "endpointslices.discovery.k8s.io [] [] [list watch]"
    }
    assert rules(ROUTER, "default") == anyones


async def test_discovery_works_with_those_permissions_and_through_a_restart(server, monkeypatch):
    token = server.kubectl("create", "token", "skillway-router", "--namespace", "skillway")
    monkeypatch.setenv("KUBECONFIG", server.kubeconfig(token.strip()))
    leaf, seen = Sighting(frozenset(["leaf"]), "1.0.0"), []

    async def follow():
        async for sightings in EndpointSlices().watch():
            seen.append(sightings)

    async def sees(hosts):
        expected = {f"{host}:7400": each for host, each in hosts.items()}
        assert await tasks.until(lambda: seen[-1:] == [expected], 20), seen

    def apply(manifest, namespace="skillway"):
        server.kubectl(
            "apply", "--namespace", namespace, "--filename", "-", input=json.dumps(manifest)
        )

    unlabelled = endpoint_slice("unlabelled", {"10.0.9.1": READY}) | {"metadata": {"name": "other"}}
    apply(unlabelled)
    apply(endpoint_slice("elsewhere", {"10.0.9.2": READY}), "default")
    apply(endpoint_slice("one", {"10.0.0.1": READY, "10.0.0.2": STARTING, "10.0.0.3": {}}))
    async with tasks.background(follow()):
        await sees({"10.0.0.1": leaf, "10.0.0.3": leaf})
        apply(endpoint_slice("one", {"10.0.0.1": LEAVING, "10.0.0.2": READY, "10.0.0.3": GONE}))
        during_update = {"10.0.0.1": Sighting(leaf.names, "1.0.0", leaving=True), "10.0.0.2": leaf}
        await sees(during_update)

        before = len(seen) - 1
        server.stop()
        await asyncio.to_thread(server.start)
        await sees(during_update)
        assert all(each == seen[-1] for each in seen[before:])

        apply(endpoint_slice("two", {"fd00::1": READY}))
        server.kubectl("delete", "endpointslice", "one", "--namespace", "skillway")
        await sees({"[fd00::1]": leaf})

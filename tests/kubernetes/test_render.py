"""What `skillway k8s` prints, and what it refuses."""

import base64
import json

import pytest
from ruamel.yaml import YAML

from skillway import secrets
from support.stage import SKILLWAY, Process, eventually

SKILLS = """
from pydantic import SecretStr
from pydantic_settings import BaseSettings
from skillway import Context, skill

class Settings(BaseSettings):
    api_key: str
    region: str = ""
    dsn: SecretStr | None = None

@skill(name="search", version="1.0", settings=Settings)
def search_v1(ctx: Context): return ctx.settings.region

@skill(name="search", version="2.0", settings=Settings)
def search_v2(ctx: Context): return ctx.settings.region
"""


def render(stage, project, *arguments, env=None):
    stage.write("skillway.yaml", json.dumps(project))
    return stage.run("k8s", "render", *arguments, env=env)


def by_name(done):
    assert done.returncode == 0, done.stderr
    found = YAML(typ="safe").load_all(done.stdout)
    return {(each["kind"], each["metadata"]["name"]): each for each in found}


def config_of(manifests, name):
    return YAML(typ="safe").load(manifests["ConfigMap", name]["data"]["skillway.yaml"])


def pod_of(manifests, name):
    return manifests["Deployment", name]["spec"]["template"]["spec"]


def test_each_version_gets_its_own_pods_and_secrets_stay_references(stage):
    stage.write("code/search.py", SKILLS)
    stage.write("config/skillway/config.yaml", "log_level: debug")
    entry = {"run": "code/search.py", "env": "API_KEY", "settings": {"region": "eu"}, "replicas": 3}
    project = {
        "services": {"search": entry, "count": {"run": "skillway_skills.word_count"}},
        "routes": {"search": {"timeout": "5s"}},
        "store": "postgresql://me:hush-hush@localhost/mine",
        "port": 1234,
        "drain_timeout": "2m",
        "webhooks": [{"url_env": "CHAT_HOOK"}],
        "kubernetes": {"namespace": "words", "overrides": {"routes": {"search": {"retries": 0}}}},
    }
    env = {"SKILLWAY_LIMITS__MAX_DEPTH": "3", "CHAT_HOOK": "hush-hush"}

    done = render(stage, project, "--image", "words:v1", "--router-image", "mesh:v9", env=env)

    manifests = by_name(done)
    assert done.stderr == ""
    assert "hush-hush" not in done.stdout
    assert config_of(manifests, "skillway-router") == {
        "routes": {"search": {"timeout": "5s", "retries": 0}},
        "drain_timeout": "2m",
        "webhooks": [{"url_env": "CHAT_HOOK"}],
    }
    for name in ("search-1-0-0", "search-2-0-0"):
        deployment, service = manifests["Deployment", name], manifests["Service", name]
        (container,) = pod_of(manifests, name)["containers"]
        assert (deployment["spec"]["replicas"], deployment["metadata"]["namespace"]) == (3, "words")
        assert (container["image"], service["spec"]["clusterIP"]) == ("words:v1", "None")
        assert (
            service["spec"]["selector"].items()
            <= deployment["spec"]["template"]["metadata"]["labels"].items()
        )
        assert container["env"][-1]["valueFrom"] == {
            "secretKeyRef": {"name": "skillway-env", "key": "API_KEY"}
        }
    count = pod_of(manifests, "count-1-0-0")["containers"][0]
    assert count["image"] == "mesh:v9"
    assert "API_KEY" not in json.dumps([count, pod_of(manifests, "skillway-router")])
    for name in ("search-1-0-0", "skillway-router"):
        pod = pod_of(manifests, name)
        linger = pod["containers"][0]["lifecycle"]["preStop"]["sleep"]["seconds"]
        assert pod["terminationGracePeriodSeconds"] > linger + 120


def test_a_pods_command_and_file_run_that_version_with_its_settings(stage):
    stage.write("search.py", SKILLS)
    entry = {"run": "search.py", "env": "API_KEY", "settings": {"region": "no"}}
    manifests = by_name(render(stage, {"services": {"search": entry}}, "--image", "words:v1"))
    text = manifests["ConfigMap", "search-2-0-0"]["data"]["skillway.yaml"]
    file = stage.write("mounted/skillway.yaml", text.replace("/app", str(stage.folder)))
    arguments = pod_of(manifests, "search-2-0-0")["containers"][0]["args"]
    client = stage.start()

    place = ["--config", file, "--port", "0", "--router", stage.router.address]
    Process(stage, lambda _: [*SKILLWAY, *arguments, *place], {"API_KEY": "hush-hush"})

    eventually(lambda: stage.router.versions("search"))
    reply = client.invoke("search")
    assert (reply.version, reply.output) == ("2.0.0", {"result": "no"})


def test_pods_are_replaced_only_for_what_they_read_at_start(stage):
    def templates(**changes):
        project = {"services": {"count": {"run": "skillway_skills.word_count"}}, **changes}
        manifests = by_name(render(stage, project)).items()
        return {name: each["spec"] for (kind, name), each in manifests if kind == "Deployment"}

    plain = templates()

    assert templates(routes={"count": {"timeout": 1}}) == plain
    changed = templates(limits={"max_payload": "1MiB"})
    assert [name for name in plain if changed[name] != plain[name]] == ["skillway-router"]


def test_everything_that_kubernetes_would_refuse_is_named_at_once(stage):
    stage.write(
        "project/one.py", "import skillway\n@skillway.skill(version='1.0.0')\ndef one(): ..."
    )
    stage.write(
        "project/plus.py", "import skillway\n@skillway.skill(version='1.0.0+7')\ndef a(): ..."
    )
    stage.write("project/search.py", SKILLS)
    stage.write("outside.py", "import skillway\n@skillway.skill\ndef outside(): ...")
    one, search = {"run": "one.py"}, {"run": "search.py:search_v1", "env": "API_KEY"}
    services = {
        **dict.fromkeys(("a_b", "A-b", "trailing_", "x" * 60), one),
        "plus": {"run": "plus.py"},
        "outside": {"run": "../outside.py"},
        "accents": one | {"env": "CLÉ"},
        "meddler": one | {"env": "SKILLWAY_TLS__SERVICE"},
        "leaky": search | {"settings": {"api_key": "hush-hush"}},
        "leaky3": search | {"settings": {"dsn": "hush-hush"}},
        "leaky2": search | {"settings": {"region": "postgresql://me:hush-hush@db/x"}},
    }
    project = {"services": services, "webhooks": [{"url": "https://chat.test/hush-hush"}]}
    stage.write("project/skillway.yaml", json.dumps(project))

    done = stage.run("k8s", "render", "project", "--image", "words:v1")

    assert (done.returncode, done.stdout) == (1, "")
    for why in (
        "a-b-1-0-0, is also that of a_b",
        "'trailing_' cannot be a Kubernetes label",
        "'1.0.0+7' cannot be a Kubernetes label",
        "is past 63 characters",
        "outside the project",
        "'CLÉ' cannot be a Secret's key",
        "SKILLWAY_TLS__SERVICE is for the manifests to set",
        "'api_key' looks like a secret",
        "'region' looks like a secret",
        "'dsn' looks like a secret",
        "Use `url_env`",
    ):
        assert why in done.stderr
    assert "hush-hush" not in done.stderr


@pytest.mark.parametrize(
    ("arguments", "cluster", "why"),
    [
        ([], {}, "it has no image"),
        (["--image", "words:v1\nkind: Secret"], {}, "--image: kubernetes.image:"),
        (["--namespace", "Words"], {}, "is not a namespace"),
        (["--namespace", "default"], {}, "needs its own"),
        (["--only", "on"], {"image": "words:v1"}, "Did you mean 'one'?"),
        ([], {"router": {"resources": {"limits": {"memory": "1GB"}}}}, "is not a quantity"),
        ([], {"router": {"resources": {"limits": {"gpu x": 1}}}}, "should match pattern"),
        ([], {"router": {"replicas": 3, "max_replicas": 2}}, "max_replicas is below replicas"),
        ([], {"overrides": {"rotues": {}}}, "skillway.yaml:1: rotues: there is no such key"),
    ],
)
def test_a_wrong_choice_is_named(stage, arguments, cluster, why):
    stage.write("one.py", "import skillway\n@skillway.skill\ndef one(): ...")

    done = render(
        stage, {"services": {"one": {"run": "one.py"}}, "kubernetes": cluster}, *arguments
    )

    assert (done.returncode, done.stdout) == (1, "")
    assert why in done.stderr


def test_the_keys_that_sign_never_reach_the_cluster(stage):
    stage.run("keys", "--keys", "keys")

    manifests = by_name(stage.run("k8s", "secrets", "--keys", "keys"))

    sent = {
        base64.b64decode(v) for each in manifests.values() for v in each.get("data", {}).values()
    }
    kept = {file for file in stage.folder.glob("keys/**/*.key") if file.read_bytes() not in sent}
    assert kept == {stage.folder / "keys/signing.key", stage.folder / "keys/authority/tls.key"}


@pytest.mark.parametrize(
    ("settings", "found"),
    [
        ({"password": 12345678}, "password"),
        ({"headers": {"Authorization": "Bearer x"}}, "headers.Authorization"),
        ({"clientSecret": "x"}, "clientSecret"),
        ({"token": "0123456789abcdef"}, "token"),
        ({"dsn": "host=db password=x"}, "dsn"),
        ({"urls": ["https://api.test/?api_key=x"]}, "urls"),
        ({"sort_key": "name", "max_tokens": 4096, "stop_token": "</s>", "use_auth": True}, None),
    ],
)
def test_what_is_taken_for_a_secret(settings, found):
    assert secrets.find_in(settings) == found

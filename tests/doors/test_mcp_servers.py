"""MCP servers that `skillway.yaml` lists, as skills."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from ruamel.yaml import YAML

from skillway import Effects
from skillway.errors import SetupError
from skillway_cli import review
from skillway_cli.commands.config import config as show_config
from skillway_cli.kubernetes.project import render_project
from skillway_router.config.layers import Layers
from skillway_router.config.mcp import server_of
from support.keys import secure
from support.stage import SUPPORT, Process, eventually, failure, free_port, nested

COMMAND = [sys.executable, "-P", str(SUPPORT / "mcp_server.py")]
ENV = {
    "SAMPLE_PAT": "pat-0123456789",
    "UNLISTED": "1",
    "DOOR": "servers-own-token",
    "BAD": "wrong-1",
}
TRACE = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
# By stdio, by HTTP, and by HTTP as MCP was before 2026-07-28.
by_every_way = pytest.mark.parametrize("server", ["local", "web", "old"])


@pytest.fixture(scope="module")
def mesh(shared_stage):
    stage, port = shared_stage, free_port()
    stage.web = Process(stage, lambda _: [*COMMAND, str(port)])
    url, rarely = f"http://127.0.0.1:{port}", {"refresh_interval": "1h"}
    stage.config = {
        **secure(stage).config,
        "mcp_servers": {
            "local": {"command": COMMAND, "env": ["SAMPLE_PAT"], **rarely},
            "web": {"url": f"{url}/mcp", "token_env": "DOOR", **rarely},
            "old": {"url": f"{url}/old", "token_env": "DOOR", "version": "2.1", **rarely},
            "denied": {"url": f"{url}/mcp", "token_env": "BAD"},
            "unset": {"url": f"{url}/mcp", "token_env": "NOWHERE"},
            "absent": {"command": ["./no-such-program"]},
            "broken": {"command": ["sh", "-c", "echo Banner; echo no database >&2; exit 3"]},
        },
        "routes": {
            "web": {"effects": "claimed"},
            "old": {"effects": {"echo": "idempotent", "picture": "read_only"}},
            "old_picture": {"effects": "side_effects"},
            "web_echo": {"fallback": "spare"},
        },
    }
    stage.client = stage.start(env=ENV, **stage.config)
    stage.puppets("spare", ("local_taken", {"uses": ["local_echo"], "version": "2.0.0"}))
    wait_until_up(stage, "local", "web", "old")
    return stage


def wait_until_up(mesh, *servers):
    for name in (f"{server}_echo" for server in servers):
        eventually(lambda name=name: any(v.instances for v in mesh.router.versions(name).values()))


def contract_of(mesh, name):
    (version,) = mesh.router.versions(name).values()
    return version.contract


def excuse(mesh, address, words):
    return eventually(lambda: words in mesh.router.state_of(address))


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@by_every_way
def test_a_tool_is_a_skill_with_its_schema(mesh, server):
    value = [2**70 + 1, 1.0, None, {"empty": None}]
    image = {"type": "image", "data": "ZG90", "mimeType": "image/png"}

    assert repr(mesh.client.call(f"{server}_echo", {"value": value})) == repr({"value": value})
    assert mesh.client.call(f"{server}_picture") == {"text": "a dot", "content": [image]}
    assert failure(mesh.client.call, f"{server}_hang", {"mark": 1}).reason == "INVALID_INPUT"
    assert contract_of(mesh, f"{server}_echo").description == "Return the value."


def test_an_agent_can_use_a_tool(mesh):
    (reply,) = mesh.client.call("local_taken", nested("local_echo", {"value": 7}))["results"]

    assert reply["output"] == {"value": 7}


def test_a_command_gets_the_projects_folder_and_only_the_variables_that_it_lists(mesh):
    facts = mesh.client.call("local_where_am_i")

    assert facts["folder"] == str(mesh.folder)
    assert {"SAMPLE_PAT", "PATH"} <= set(facts["variables"])
    assert not {"UNLISTED", "DOOR", "SKILLWAY_TOKEN", "USER"} & set(facts["variables"])


def test_a_server_gets_the_trace_and_its_own_token_but_never_the_callers(mesh):
    new, old = (
        mesh.client.call(f"{each}_where_am_i", traceparent=TRACE) for each in ("web", "old")
    )

    assert old["protocol"] < "2026-07-28" <= new["protocol"]
    assert new["headers"]["authorization"] == "Bearer servers-own-token"
    assert new["meta"]["traceparent"] == TRACE
    assert mesh.credentials["token"] not in json.dumps([new, old])


def test_a_servers_claims_about_effects_count_only_if_the_route_accepts_them(mesh):
    expected = {
        "local_echo": Effects.SIDE_EFFECTS,
        "web_echo": Effects.READ_ONLY,
        "web_crash": Effects.SIDE_EFFECTS,
        "old_echo": Effects.IDEMPOTENT,
        "old_where_am_i": Effects.SIDE_EFFECTS,
        "old_picture": Effects.SIDE_EFFECTS,
    }

    assert {name: contract_of(mesh, name).effects for name in expected} == expected
    assert contract_of(mesh, "old_echo").version == "2.1.0"


def test_a_tools_error_is_the_callers_and_hides_the_servers_secrets(mesh):
    errors = [failure(mesh.client.call, "local_refuse") for _ in range(4)]

    assert {error.reason for error in errors} == {"TOOL_ERROR"}
    assert "no such page, for [hidden]" in errors[0].message
    assert eventually(lambda: "the key is [hidden]" in mesh.router.log)
    assert ENV["SAMPLE_PAT"] not in mesh.router.log
    assert "is resting" not in mesh.router.log


@by_every_way
def test_progress_is_an_event_and_a_cancel_reaches_the_tool(mesh, server):
    with mesh.client.stream(f"{server}_hang", {"mark": server}) as events:
        event = next(iter(events))
        eventually((mesh.folder / f"{server}.began").exists)

    assert (event.kind, event.data) == (
        "progress",
        {"progress": 1, "total": 2, "message": "halfway"},
    )
    assert eventually((mesh.folder / f"{server}.cancelled").exists)


def test_a_deadline_holds_even_while_the_server_reads_nothing(mesh):
    server = psutil.Process(mesh.client.call("local_where_am_i")["pid"])
    server.suspend()
    try:
        errors = [
            failure(mesh.client.call, "local_echo", {"value": "x" * 2**20}, timeout=0.2)
            for _ in range(2)
        ]
        assert eventually(mesh.router.is_idle)
    finally:
        server.resume()

    assert {error.reason for error in errors} == {"DEADLINE_EXCEEDED"}
    assert mesh.client.call("local_echo") == {"value": None}


@pytest.mark.parametrize(
    ("server", "words"),
    [
        ("denied", "it answers HTTP 401. Check `token_env`"),
        ("unset", "set NOWHERE to its token"),
        ("absent", "'./no-such-program' cannot be run: No such file"),
        ("broken", "exited with code 3, after saying 'no database'"),
    ],
)
def test_the_listing_says_why_a_server_is_not_in_use(mesh, server, words):
    assert excuse(mesh, f"mcp:{server}", words)


@by_every_way
def test_it_follows_changes_to_the_list_of_tools(mesh, server):
    name = f"{server}_new_{server}"

    mesh.client.call(f"{server}_change", {"add": [f"new_{server}"], "remove": []})
    eventually(lambda: mesh.router.versions(name))
    assert mesh.client.call(name, {"value": 1}) == {"value": 1}

    mesh.client.call(f"{server}_change", {"add": [], "remove": [f"new_{server}"]})
    eventually(lambda: not mesh.router.versions(name))
    assert failure(mesh.client.call, name).reason == "UNKNOWN_SERVICE"


def test_a_tool_cannot_take_the_name_of_a_service_or_another_tool(mesh):
    mesh.client.call("local_change", {"add": ["taken", "a.b", "a_b"], "remove": []})

    assert excuse(mesh, "mcp:local/taken", "the name 'local_taken' belongs to another service")
    assert excuse(mesh, "mcp:local/a.b", "the name 'local_a_b' belongs to its tool 'a_b'")
    assert mesh.client.invoke("local_taken").version == "2.0.0"


def test_it_follows_the_configuration_and_lets_running_calls_end(mesh):
    servers, pid = mesh.config["mcp_servers"], mesh.client.call("local_where_am_i")["pid"]
    narrow = {**servers["web"], "tools": ["echo", "ecko"], "version": "3"}

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(failure, mesh.client.call, "local_hang", {"mark": "last"}, timeout=2)
        eventually((mesh.folder / "last.began").exists)
        mesh.reconfigure(**mesh.config | {"mcp_servers": {"web": narrow}})

        assert excuse(mesh, "mcp:web/ecko", "no such tool. Did you mean 'echo'?")
        names = [each.name for each in mesh.router.listing().services]
        assert names == ["local_taken", "spare", "web_echo"]
        assert mesh.client.invoke("web_echo").version == "3.0.0"
        assert running.result().reason == "DEADLINE_EXCEEDED"
    assert eventually(lambda: is_gone(pid))

    mesh.reconfigure(**mesh.config)
    wait_until_up(mesh, "old", "local")


def test_a_lost_server_leaves_the_outcome_unknown_and_is_reached_again(mesh):
    lost = [failure(mesh.client.call, f"{each}_crash") for each in ("local", "web")]
    unsent = failure(mesh.client.call, "old_picture")

    assert [(each.reason, each.started) for each in lost] == [("OUTCOME_UNKNOWN", True)] * 2
    assert (unsent.reason, unsent.started) == ("UNAVAILABLE", False)
    assert excuse(mesh, "mcp:web", "unreachable")
    assert mesh.client.invoke("web_echo").served_by == "spare"

    mesh.web.start()
    wait_until_up(mesh, "local", "web", "old")
    for name in ("local_echo", "web_echo", "old_echo"):
        assert mesh.client.invoke(name).served_by == name


def test_dev_runs_with_only_a_server_which_dies_with_it(stage):
    # A shell that outlasts the server, as one that ignores the end of its input would.
    command = ["sh", "-c", '"$@"; sleep 60', "sh", *COMMAND]
    server = {"command": command, "tools": ["where.am.i"]}
    stage.write("skillway.yaml", json.dumps({"mcp_servers": {"only": server}}))

    shell = psutil.Process(stage.dev().call("only_where_am_i")["pid"]).ppid()
    assert eventually(lambda: "Ready: only_where_am_i 1.0.0\n" in stage.router.log)
    stage.router.kill()

    assert eventually(lambda: is_gone(shell))


def test_a_router_that_stops_ends_its_servers_even_one_that_never_answered(stage):
    stage.start()
    mute = {"command": ["sh", "-c", "echo $$ > draft; mv draft pid; exec sleep 60"]}
    stage.reconfigure(mcp_servers={"mute": mute})
    eventually((stage.folder / "pid").exists)
    assert stage.router.state_of("mcp:mute") == "connecting"

    stage.router.process.terminate()

    assert stage.router.process.wait(30) == 0
    assert is_gone(int((stage.folder / "pid").read_text()))
    assert "Traceback" not in stage.router.log


def test_a_name_belongs_to_the_server_with_the_longest_claim_to_it():
    names = ("git", "git_log", "git_hub", "git_hub_find", "gitlab_find")

    owners = [server_of(name, ["git", "git_hub"]) for name in names]

    assert owners == ["git", "git", "git_hub", "git_hub", None]


def project(stage, **sections):
    file = stage.write("skillway.yaml", json.dumps(sections))
    return Layers(file, stage.env)


@pytest.mark.parametrize(
    ("server", "words"),
    [
        ({}, "give either `command`"),
        ({"command": "python server.py"}, "no shell runs it"),
        ({"command": ["x"], "token_env": "T"}, "`token_env` goes with `url`"),
        ({"url": "https://a.test", "env": ["T"]}, "`env` goes with `command`"),
        ({"url": "a.test/mcp"}, "starts with https://"),
        ({"url": "http://a.test/mcp", "token_env": "T"}, "with a token, the URL must start"),
        ({"url": "https://ann:hunter22@a.test"}, "leave the user and password out"),
        ({"command": ["x"], "version": "new"}, "is not a version"),
    ],
)
def test_a_wrong_entry_is_refused_with_its_fix(stage, server, words):
    with pytest.raises(SetupError, match=words) as caught:
        project(stage, mcp_servers={"one": server}).load()

    assert "hunter22" not in str(caught.value)


def test_validate_takes_a_servers_names_on_trust(stage):
    agent = "from skillway import agent\n@agent(uses=['docs_find', 'docsfind'])\ndef ask(): ..."
    stage.write("ask.py", agent.replace("def", "async def"))
    routes = {"docs": {"effects": "claimed", "timeout": 5}, "docs_find": {"fallback": "docs_grep"}}
    servers = {"docs": {"command": ["x"], "env": ["NOWHERE"]}}

    report = review.review_project(project(stage, mcp_servers=servers, routes=routes), [])

    (error,) = report.errors
    assert "uses 'docsfind'" in error
    assert "route takes only `effects`" in report.warnings[0]
    assert "lists NOWHERE, which is not set" in report.warnings[1]


def test_config_hides_what_may_be_a_secret(stage, capsys):
    servers = {"a": {"url": "https://a.test/s/hunter22"}, "b": {"command": ["x", "-k", "hunter22"]}}

    show_config(project(stage, mcp_servers=servers).project_file, as_json=True)

    shown = capsys.readouterr().out
    assert "https://a.test/[hidden]" in shown
    assert "hunter22" not in shown


def test_a_cluster_gets_url_servers_with_their_tokens_from_a_secret(stage):
    servers = {"docs": {"url": "https://a.test/mcp", "token_env": "DOCS_TOKEN"}}

    manifests = render_project(project(stage, mcp_servers=servers), [], [], pytest.fail)

    by_kind = {each["kind"]: each for each in manifests}
    (router,) = by_kind["Deployment"]["spec"]["template"]["spec"]["containers"]
    (token,) = (each for each in router["env"] if each["name"] == "DOCS_TOKEN")
    assert token["valueFrom"]["secretKeyRef"]["key"] == "DOCS_TOKEN"
    settings = YAML(typ="safe").load(by_kind["ConfigMap"]["data"]["skillway.yaml"])
    assert settings["mcp_servers"] == servers


@pytest.mark.parametrize(
    ("server", "words"),
    [
        ({"command": ["x"]}, "Deploy the server by itself"),
        ({"url": "https://a.test/mcp?api_key=hunter22"}, "has 'api_key' in its URL"),
    ],
)
def test_a_cluster_refuses_a_command_or_a_secret_in_a_url(stage, server, words):
    with pytest.raises(SetupError, match=words):
        render_project(project(stage, mcp_servers={"docs": server}), [], [], pytest.fail)


SLOPPY = r"""
import json, sys
for line in sys.stdin:
    asked = json.loads(line)
    results = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                       "serverInfo": {"name": "sloppy", "version": "1"}},
        "tools/list": {"tools": [{"name": "cut", "inputSchema": json.loads(sys.argv[1])}]},
        "tools/call": {"content": [{"type": "text", "text": "half an emoji \ud83d"}]},
    }
    if "id" in asked:
        unknown = {"error": {"code": -32601, "message": "no such method"}}
        body = {"result": results[asked["method"]]} if asked["method"] in results else unknown
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **body}), flush=True)
"""


def test_a_broken_listing_or_answer_is_reported_at_once(stage):
    schemas = {"listing": "{}", "answer": '{"type": "object"}'}
    script = stage.write("sloppy.py", SLOPPY)
    client = stage.start(
        mcp_servers={
            name: {"command": [sys.executable, str(script), each]} for name, each in schemas.items()
        }
    )

    assert any("not valid MCP" in each.reason for each in stage.router.listing().unused)
    assert "not valid MCP" in failure(client.call, "answer_cut", timeout=10).message

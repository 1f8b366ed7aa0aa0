import pytest

from skillway import SetupError
from skillway.durations import parse_duration
from skillway_router.config.layers import Layers

CLEAN = """\
routes:
  word_count:
    weights: {"1.10.0": 90, "2.0.0": 10}
    fallback: [spare]
    timeout: 5s
"""


@pytest.fixture
def load(tmp_path):
    def load(text, user="", flags=None, **environ):
        project, user_file = tmp_path / "skillway.yaml", tmp_path / "skillway/config.yaml"
        project.write_bytes(text if isinstance(text, bytes) else text.encode())
        user_file.parent.mkdir(exist_ok=True)
        user_file.write_text(user)
        return Layers(project, {"XDG_CONFIG_HOME": str(tmp_path), **environ}, flags or {}).load()

    return load


def test_each_layer_overrides_the_one_before_and_is_named_as_the_source(load):
    loaded = load(
        "port: 2\nhttp_port: 2\nlimits:\n  max_depth: 2\n",
        user="limits: {max_depth: 1, max_calls_per_run: 1}\nport: 1\n",
        SKILLWAY_PORT="3",
        SKILLWAY_HTTP_PORT="3",
        flags={"port": 4, "host": None},
    )

    config, limits = loaded.config, loaded.config.limits
    assert (limits.max_calls_per_run, limits.max_depth, config.http_port, config.port) == (
        1,
        2,
        3,
        4,
    )
    assert loaded.origin("host").label == "default"
    assert loaded.origin("limits", "max_calls_per_run").label.endswith("config.yaml:1")
    assert loaded.origin("limits", "max_depth").label.endswith("skillway.yaml:4")
    assert (loaded.origin("http_port").label, loaded.origin("port").label) == (
        "SKILLWAY_HTTP_PORT",
        "--port",
    )


def test_a_later_layers_weights_replace_the_earlier_ones_whole(load):
    loaded = load(
        "routes: {a: {weights: {2: 1}}}", user="routes: {a: {weights: {1: 1}, retries: 0}}"
    )

    route = loaded.config.route("a")
    assert (route.weights, route.retries) == ({"2.0.0": 1}, 0)


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        "---\n# A comment\nservices:\n" + CLEAN + "    retries:\n",
        CLEAN.replace('"1.10.0"', "1.10").replace('"2.0.0"', "2"),
        CLEAN.replace("[spare]", "spare").replace("5s", "5000 ms"),
        CLEAN.replace("timeout: 5s", "<<: {timeout: 5}"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(load, saved):
    assert load(saved).config == load(CLEAN).config


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (
            CLEAN.replace("timeout", "timout"),
            ":5: routes.word_count.timout: .*Did you mean 'timeout'",
        ),
        ("\nroute: {}", ":2: route: .*Did you mean 'routes'"),
        (CLEAN.replace("5s", "5 parsecs"), ":5: .*not a duration: write it like 5, 5s, 500ms"),
        (CLEAN.replace("90", "-1"), ":3: .*zero or more"),
        (CLEAN.replace("90", "0").replace("10}", "0}"), ":3: .*all zero"),
        (CLEAN.replace("2.0.0", "1.10"), ":3: .*listed twice"),
        (CLEAN.replace("2.0.0", "latest"), ":3: .*'latest' is not a version"),
        (CLEAN.replace("    timeout", "\ttimeout"), ":5: .*Indent with spaces"),
        (CLEAN + "    timeout: 6s\n", ':6: found duplicate key "timeout"'),
        ("routes:\n  a:\n    timeout:5s\n", ":2: routes.a: .*space after each colon"),
        ("routes:\n  two words: {}\n", ":2: .*not a service name"),
        ("services:\n  a: {env: [X]}\n", ":2: services.a.run: Field required"),
        ("services:\n  a: {run: a.py, env: [X=hunter2]}\n", ":2: .*without their values$"),
        (
            "discovery:\n  addresses:\n    - a:1\n    - b\n",
            r":4: discovery.addresses\[1\]: .*host:port",
        ),
        (CLEAN.replace("timeout: ", "timeout:\N{NO-BREAK SPACE}"), ":5: .*no-break space"),
        (f"```yaml\n{CLEAN}```", ":1: this is a Markdown code fence"),
        ("port: true", ":1: port: it must be a number"),
        ("- port", ":1: expected keys"),
        ("a: &a [*a]", "aliases expand too far"),
        ("# caf\xe9".encode("cp1252"), "Save it as UTF-8"),
        ("#" * 2**21, "limited to 1 MiB"),
    ],
    ids=lambda value: repr(value)[-30:],
)
def test_an_error_gives_the_line_and_the_fix(load, text, complaint):
    with pytest.raises(SetupError, match=complaint):
        load(text)


def test_an_error_in_the_environment_names_the_variable(load):
    with pytest.raises(SetupError, match=r"SKILLWAY_LIMITS__MAX_DEPHT: .*Did you mean 'max_depth'"):
        load("", SKILLWAY_LIMITS__MAX_DEPHT="3")


@pytest.mark.parametrize(
    ("text", "seconds"),
    [(5, 5), ("5", 5), (0.5, 0.5), ("5s", 5), ("500ms", 0.5), ("1m30s", 90), ("1.5h", 5400)],
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize(
    "text", [0, -1, "0s", True, "", "5 sec", "1,5s", float("inf"), float("nan")]
)
def test_what_is_not_a_duration(text):
    with pytest.raises(ValueError, match="duration"):
        parse_duration(text)

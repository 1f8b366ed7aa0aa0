"""The docs' examples run, and their tables match the code."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from pydantic import BaseModel, TypeAdapter
from ruamel.yaml import YAML

from skillway import errors, testing
from skillway.config import policy
from skillway_agents.yaml_agent import AgentSection
from skillway_cli.main import app
from skillway_router.config import model
from skillway_router.config.layers import Layers
from skillway_router.plugins import loading

ROOT = Path(__file__).parents[2]


def page(name):
    return (ROOT / name).read_text()


def blocks(name, language="python"):
    return re.findall(rf"```{language}\n(.*?)```", page(name), re.DOTALL)


def python(*arguments, **options):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_readmes_first_mesh(stage):
    stage.write("words.py", blocks("README.md")[0])

    assert stage.dev("words.py").call("total", {"texts": ["one two", "three"]}) == {"words": 3}


def test_the_page_on_services(tmp_path):
    check = "\ndef test_ping():\n    assert testing.run(ping).output == {'result': 1}\n"
    (tmp_path / "test_page.py").write_text("\n".join(blocks("docs/services.md")) + check)

    assert "4 passed" in python("-m", "pytest", "-q", cwd=tmp_path)


def test_the_example_and_the_page_on_calling():
    with testing.mesh(ROOT / "examples/words") as mesh:
        example = python(ROOT / "examples/words/call.py", env={"SKILLWAY_ROUTER": mesh.address})
        calling = python("-c", blocks("docs/calling.md")[0].replace("127.0.0.1:7400", mesh.address))

    assert "progress {'done': 2, 'of': 2}\n{'words': 3}" in example
    assert "INVALID_INPUT" in calling


@pytest.mark.parametrize(
    "sample",
    [
        block
        for name in (
            "configuration",
            "rollouts",
            "kubernetes",
            "security",
            "pass-through",
            "mcp",
            "agents",
            "runs",
            "plugins",
            "models",
        )
        for block in blocks(f"docs/{name}.md", "yaml")
    ],
)
def test_the_sample_project_files_are_valid(tmp_path, sample):
    (tmp_path / "sample.yaml").write_text(sample)

    loaded = Layers(tmp_path / "sample.yaml", {"XDG_CONFIG_HOME": str(tmp_path)}).load()

    assert loaded.config != model.Config()


def test_the_page_on_agents(stage):
    samples = [YAML(typ="safe").load(each) for each in blocks("docs/agents.md", "yaml")]
    sections = {key: {} for sample in samples for key in sample}
    for sample in samples:
        for key, entries in sample.items():
            sections[key] |= entries
    sections["agents"]["researcher"] = {"model": "deepseek_chat"}
    stage.write("skillway.yaml", json.dumps(sections))
    stage.write("review.py", blocks("docs/agents.md")[0])
    report = json.loads(stage.run("validate", "review.py", "--json").stdout)
    rows = "".join(re.findall(r"^\| (`.*?) \|", page("docs/agents.md"), re.M))

    assert (report["errors"], len(report["services"])) == ([], 13)
    assert [key for key in AgentSection.model_fields if f"`{key}`" not in rows] == ["name"]


def test_the_plugin_on_its_page(stage):
    stage.write("blocklist.py", blocks("docs/plugins.md")[0])
    loaded = Layers(
        stage.write("skillway.yaml", blocks("docs/plugins.md", "yaml")[0]), {}, for_cluster=True
    ).load()

    assert loading.prepare(loading.recipes_of(loaded)["blocklist"]).settings.users


def settings_of(section, prefix=""):
    for name, field in section.model_fields.items():
        if not isinstance(field.default, BaseModel):
            yield prefix + name, field
        elif section is not model.Config:
            yield from settings_of(type(field.default), f"{name}.")


@pytest.mark.parametrize(
    ("section", "where"),
    [
        *((each, "configuration") for each in (model.Config, model.ServiceEntry, model.Route)),
        *((each, "configuration") for each in (model.Limits, model.Discovery)),
        *((each, "security") for each in (model.Auth, model.Tls, policy.RateLimit)),
        (model.Kubernetes, "kubernetes"),
        (model.McpServer, "mcp"),
    ],
)
def test_every_setting_is_documented_with_its_default(section, where):
    text = page(f"docs/{where}.md") + (
        page("docs/pass-through.md") if section is model.Route else ""
    )
    rows = dict(re.findall(r"^\| `([\w.]+)` \| (.*?) ?\|", text, re.M))

    for name, field in settings_of(section):
        if name not in ("services", "routes") and not name.startswith("kubernetes."):
            assert name in rows
            if field.default and not field.is_required():
                value = YAML(typ="safe").load(rows[name].strip("`"))
                documented = TypeAdapter(field.rebuild_annotation()).validate_python(value)
                assert documented == field.default, name


def test_every_error_and_command_is_documented():
    for kind in set(errors.MeshError.__subclasses__()) - {errors.SkillError}:
        assert f"| `{kind.reason}` | `{kind.code.name}` |" in page("docs/calling.md")
    for command in app.registered_commands:
        assert f"| `skillway {command.name or command.callback.__name__}" in page(
            "docs/commands.md"
        )


def test_links_between_pages_lead_somewhere():
    for file in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", file.read_text()):
            target = file.parent / path if path else file
            assert target.exists(), f"{file.name} links to {path}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
                assert anchor in [
                    re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings
                ]

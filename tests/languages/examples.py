"""Builds the examples in other languages as their READMEs say, and runs them."""

import shutil
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from support.stage import Process, eventually, free_port

ROOT = Path(__file__).parents[2]
BUILD_TIMEOUT = 540
_BUILT = shutil.ignore_patterns("bin", "gen", "target", "dist", "node_modules")


@dataclass(frozen=True)
class Example:
    version: str  # Of its skill.
    tools: list[str]
    build: list[str]
    client: list[str]
    skill: list[str]
    folder: Path | None = None

    def call(self, stage, *arguments, **env):
        return subprocess.run(
            [*self.client, *arguments],
            env={**stage.env, "SKILLWAY_ROUTER": stage.router.address, **env},
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=60,
        )

    def serve(self, stage, **env):
        port = free_port()
        skill = Process(stage, lambda _: [*self.skill, "--port", str(port)], env, self.folder)
        skill.address = f"127.0.0.1:{port}"
        eventually(lambda: skill.process.poll() is not None or "listening on" in skill.log)
        return skill


EXAMPLES = {
    "go": Example("2.0.0", ["go", "buf", "make"], ["make"], ["bin/client"], ["bin/skill"]),
    "java": Example(
        "3.0.0",
        ["mvn", "java"],
        ["mvn", "--batch-mode", "--quiet", "package"],
        ["java", "-cp", "target/spell.jar", "example.Client"],
        ["java", "-cp", "target/spell.jar", "example.Skill"],
    ),
    "typescript": Example(
        "4.0.0",
        ["npm", "node"],
        ["npm", "ci"],
        ["node", "dist/client.js"],
        ["node", "dist/skill.js"],
    ),
}


def build(language, root):
    """In a copy under `root`, so that nothing left by an earlier build can help it."""
    example, folder = EXAMPLES[language], root / "examples" / language
    if missing := [tool for tool in example.tools if not shutil.which(tool)]:
        pytest.skip(f"examples/{language} needs {' and '.join(missing)}")
    shutil.copytree(ROOT / "protos", root / "protos")
    shutil.copytree(ROOT / "examples" / language, folder, ignore=_BUILT)
    done = subprocess.run(
        example.build, cwd=folder, capture_output=True, text=True, timeout=BUILD_TIMEOUT
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return replace(example, folder=folder)

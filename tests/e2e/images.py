"""Builds the images of `make e2e`. Their tag follows the code, so a stale one is never used."""

import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
SOURCES = [
    "sdk",
    "router",
    "cli",
    "skill_services",
    "agent_services",
    "tests/e2e/project",
    "tests/e2e/postgres",
]


def _tag():
    found = (file for folder in SOURCES for file in sorted((ROOT / folder).rglob("*")))
    files = [file for file in found if file.is_file() and file.suffix != ".pyc"]
    files += [ROOT / "Dockerfile", ROOT / "constraints.txt"]
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()[:12]


ROUTER, PROJECT, POSTGRES = (
    f"{os.environ.get('E2E_REGISTRY', '')}skillway-e2e-{name}:{_tag()}"
    for name in ("router", "project", "postgres")
)


def build(folder, image, *options):
    """`E2E_BUILD` is a command that takes the same arguments, and gets the image to the cluster."""
    if command := os.environ.get("E2E_BUILD"):
        subprocess.run([*shlex.split(command), folder, image, *options], check=True)
    else:
        subprocess.run(["docker", "build", "--tag", image, *options, folder], check=True)
        if "E2E_REGISTRY" in os.environ:
            subprocess.run(["docker", "push", image], check=True)


if __name__ == "__main__":
    build(ROOT, ROUTER)
    with tempfile.TemporaryDirectory() as project:  # With the Dockerfile that users get.
        subprocess.run([sys.executable, "-m", "skillway_cli", "init", project], check=True)
        shutil.copytree(HERE / "project", project, dirs_exist_ok=True)
        build(project, PROJECT, "--build-arg", f"SKILLWAY_IMAGE={ROUTER}")
    build(HERE / "postgres", POSTGRES)

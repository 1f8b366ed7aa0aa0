"""`/openapi.json`, and the page that is made from it."""

import os
import shutil
import subprocess

import pytest

from support.hosted import hosted

SERVICES = """
from typing import Annotated, Literal
from pydantic import BaseModel, Field
from skillway import Effects, skill

class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = Field(9, ge=1, le=9)

class Dog(BaseModel):
    kind: Literal["dog"]
    pups: list["Dog"] = []

Pet = Annotated[Cat | Dog, Field(discriminator="kind")]

class Adoption(BaseModel):
    default: Pet

@skill(effects=Effects.READ_ONLY, tags=["pets"])
def adopt(pet: Pet, notes: dict[str, str] = {"name": "#/x"}) -> Adoption:
    '''Adopt a <img src=x onerror="document.title='taken'"> pet.'''
    return Adoption(default=pet)
"""


@pytest.fixture(scope="module")
def mesh(shared_stage):
    shared_stage.write("pets.py", SERVICES)
    shared_stage.dev("pets.py", "skillway_skills.word_count")
    return shared_stage


@pytest.mark.skipif(not shutil.which("schemathesis"), reason="schemathesis is not installed")
def test_schemathesis_finds_no_fault(mesh):
    url = f"http://{mesh.router.http_address}/openapi.json"
    # Otherwise nearly every call would name a version that is not there, or rightly get a 504.
    mesh.write("schemathesis.toml", '[parameters]\ntimeout = "1.99999999999999e1"\nversion = ""')
    options = [
        "--checks",
        "all",
        "--max-examples",
        "25",
        "--seed",
        "1",
        "--generation-database",
        "none",
    ]
    command = [shutil.which("schemathesis"), "run", url, *options]

    done = subprocess.run(
        command, cwd=mesh.folder, capture_output=True, text=True, env={"NO_COLOR": "1"}
    )

    assert done.returncode == 0, done.stdout[-6000:] + done.stderr
    assert "Tested: 2" in done.stdout


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
def test_the_reference_page_shows_contracts_as_text_wherever_it_is_mounted(mesh, tmp_path):
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update", "--no-proxy-server"]
    flags += [f"--user-data-dir={tmp_path}", "--virtual-time-budget=5000", "--dump-dom"]
    flags += ["--no-sandbox"] if os.geteuid() == 0 else []

    with hosted(mesh.router.address, ca="") as url:
        done = subprocess.run(["chromium", *flags, f"{url}/docs"], capture_output=True, text=True)

    assert "<h2>adopt</h2>" in done.stdout
    assert "<td>pet.lives</td><td>integer = 9</td>" in done.stdout
    assert "Adopt a &lt;img" in done.stdout
    assert "<title>Skillway services</title>" in done.stdout

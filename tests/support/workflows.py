"""Workflows written inline, and the services that the manual's samples call."""

import re
import textwrap
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from skillway import Effects, skill
from skillway_agents.definitions import load_definitions

ROOT = Path(__file__).parents[2]
SAMPLES = {
    re.match(r'name: "?(\w+)', text)[1]: text
    for text in re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/workflows.md").read_text(), re.S)
}


def write(folder, text, name="flow.yaml"):
    (folder / name).write_text(textwrap.dedent(text).lstrip("\n"))
    return folder / name


def load(folder, text):
    (service,) = load_definitions(str(write(folder, text))).values()
    return service


class Meaning(BaseModel):
    intent: str
    urgency: Literal["low", "high"] = "low"


class Parsed(BaseModel):
    parsed: Meaning


class Hits(BaseModel):
    results: list[str]


class Text(BaseModel):
    text: str


class Verdict(BaseModel):
    approved: bool


@skill(effects=Effects.READ_ONLY)
async def symptom_parser(text: str) -> Parsed:
    return Parsed(parsed=Meaning(intent=text.upper()))


@skill(effects=Effects.READ_ONLY)
async def simple_parser(text: str) -> Parsed:
    return Parsed(parsed=Meaning(intent=text))


@skill(effects=Effects.READ_ONLY)
async def kb_search(query: str, top_k: int = 2) -> Hits:
    return Hits(results=[f"{query} {number}" for number in range(top_k)])


@skill(effects=Effects.READ_ONLY)
async def writer(text: str) -> Text:
    return Text(text=f"{text}!")


@skill(effects=Effects.READ_ONLY)
async def critic(text: str) -> Verdict:
    return Verdict(approved=text.endswith("d!!"))


@skill()
async def publish(text: str) -> Parsed:
    return Parsed(parsed=Meaning(intent=text))


SERVICES = {
    each.contract.name: each
    for each in (symptom_parser, simple_parser, kb_search, writer, critic, publish)
}

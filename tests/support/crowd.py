"""A support desk's mesh of about fifty services, all in one process so that it starts quickly.

Run it with a model provider's settings as JSON. It writes its addresses to `crowd.json`.
"""

import asyncio
import json
import sys
import zlib
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from skillway import Context, Effects, MeshError, SkillError, agent, skill
from skillway.host.runner import Runner
from skillway.host.servicer import Servicer
from skillway.v1 import service_pb2
from skillway.wire import endpoints
from skillway.wire.health import Health
from skillway.wire.servicers import add_servicer
from skillway_skills.llm_chat import llm_chat
from skillway_skills.memory import memory

HOSTILE = "<img src=x onerror=alert(1)><script>alert(2)</script>"
SAFE = {"version": "1.0.0", "effects": Effects.READ_ONLY}
Faults = dict[str, Literal["fails", "stalls", "hangs"]]  # By skill.
# Each agent's stages. The services of one stage are called at once.
PLANS = {
    "support_desk": ["triage", "research account_review", "draft_reply"],
    "triage": ["detect_language redact", "classify model"],
    "research": ["embed", "kb_search web_search ticket_search", "rerank"],
    "account_review": ["crm_lookup", "invoices usage_stats"],
    "draft_reply": ["templates", "model", "translate tone_check"],
    "weekly_report": ["sql_query usage_stats", "analyst", "render_pdf"],
    "analyst": ["read_table", "forecast outliers", "draw_chart model"],
    "ingest": ["fetch_page read_pdf ocr", "indexer"],
    "indexer": ["split_text", "embed dedupe", "vector_store"],
    "code_review": ["git_diff", "lint run_tests find_secrets", "model"],
}


def planned(name):
    stages = [stage.split() for stage in PLANS[name]]

    @agent(name=name, uses=[each for stage in stages for each in stage], **SAFE)
    async def follow(ctx: Context, question: str = "", faults: Faults | None = None) -> dict:
        """Calls its services in stages."""
        ticket = {"question": question} | ({"faults": faults} if faults else {})
        prompt = {"messages": [{"role": "user", "content": question or "Hello."}]}
        for stage in stages:
            calls = (ctx.call(each, prompt if each == "model" else ticket) for each in stage)
            for outcome in await asyncio.gather(*calls, return_exceptions=True):
                if isinstance(outcome, MeshError):
                    raise outcome
        return {"answer": f"{name} is done"}

    return follow


def stand_in(name):
    @skill(name=name, **SAFE)
    async def work(question: str = "", faults: Faults | None = None) -> dict:
        """Takes a few milliseconds."""
        fault = (faults or {}).get(name)
        usual = (5 + zlib.crc32(name.encode()) % 30) / 1000
        await asyncio.sleep({"stalls": 1, "hangs": 3600}.get(fault, usual))
        if fault == "fails":
            raise SkillError("UNAVAILABLE", "The index is being rebuilt.")
        return {"found": len(question), "from": name}

    return work


def release(name, version, *, is_broken=False):
    @skill(name=name, **SAFE | {"version": version})
    async def work() -> str:
        """Says its version."""
        if is_broken:
            raise SkillError("UNAVAILABLE", "This version is broken.")
        return version

    return work


@skill(**SAFE)
def quote(
    item: str,
    units: int = 1,
    speed: Literal["post", "courier"] = "post",
    gift: bool = False,
    notes: list[str] | None = None,
) -> dict[str, Any]:
    """Price an order.

    Args:
        item: What to send.
    """
    return {"item": item, "units": units, "speed": speed, "gift": gift, "notes": notes}


@skill(**SAFE)
async def inflate(chars: int) -> str:
    """Returns that many characters."""
    return "x" * chars


@agent(uses=["inflate"], **SAFE)
async def swarm(ctx: Context, calls: int, chars: int = 1) -> int:
    """Makes many calls at once."""
    return len(await asyncio.gather(*(ctx.call("inflate", {"chars": chars}) for _ in range(calls))))


@agent(uses=["inflate"], **SAFE)
async def patient(ctx: Context) -> None:
    """Never answers."""
    await ctx.emit("Waiting.", kind="text")
    await asyncio.Future()


async def hostile(ctx: Context, text: str = Field(HOSTILE, description=HOSTILE)) -> None:
    await ctx.emit(HOSTILE, kind=HOSTILE)
    raise SkillError("REJECTED", HOSTILE)


hostile.__doc__ = HOSTILE


def runners():
    used = {name for plan in PLANS.values() for stage in plan for name in stage.split()}
    services = [
        *map(planned, PLANS),
        *map(stand_in, sorted(used - {*PLANS, "model"})),
        *(release(name, "1.0.0") for name in ("pricing", "shipping")),
        release("pricing", "2.0.0", is_broken=True),
        release("shipping", "2.0.0"),
        agent(uses=["inflate"], tags=[HOSTILE], **SAFE)(hostile),
        *(memory, quote, inflate, swarm, patient),
    ]
    return [
        Runner(llm_chat, json.loads(sys.argv[1]), "model"),
        *(Runner(it, {}) for it in services),
    ]


async def listen(runner):
    server, health = endpoints.new_server(), Health([])
    servicer = Servicer(runner, router_only=False)
    add_servicer(server, servicer, service_pb2.DESCRIPTOR)
    health.add_to(server)
    port = server.add_insecure_port("127.0.0.1:0")
    await runner.start()
    servicer.started = True
    await health.report(serving=True)
    await server.start()
    return f"127.0.0.1:{port}", server


async def main():
    servers = dict([await listen(runner) for runner in runners()])
    Path("draft.json").write_text(json.dumps(list(servers)))  # noqa: ASYNC240
    Path("draft.json").replace("crowd.json")  # noqa: ASYNC240
    await asyncio.Future()


if __name__ == "__main__":
    asyncio.run(main())

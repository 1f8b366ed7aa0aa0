"""Kills routers, agents and skills at random during durable runs. `make crash` kills 200."""

import contextlib
import json
import os
import random
import threading
import time
from collections import Counter

import pytest

from skillway import MeshError
from skillway.runs import status_name
from skillway.v1.runs_pb2 import CALL_STATE_FAILED, CALL_STATE_SUCCEEDED
from support import postgres
from support.banking import Bank, restart
from support.stage import eventually

KILLS = int(os.environ.get("SKILLWAY_TEST_KILLS", "4"))
SEED = int(os.environ.get("SKILLWAY_TEST_SEED", "7"))
STEPS, TOTAL = 4, 10 + 11 + 12 + 13
MOST_UNFINISHED = 30


def keep_starting(bank, accepted, stop):
    clients = [bank.stage.connect(router) for router in bank.routers]
    number = 0
    while not stop.wait(0.03):
        tag, client = f"r{number}", random.choice(clients)
        with contextlib.suppress(MeshError):  # Then the same key is tried again.
            running = bank.routers[clients.index(client)].runs.list(status="running", limit=100)
            if len(running.runs) < MOST_UNFINISHED:
                order = {"tag": tag, "steps": STEPS, "nap": 0.02}
                accepted[client.start("settle", order, idempotency_key=tag, timeout=5)] = tag
                number += 1


def settle_doubts(bank):
    """As an operator would: by the bank's own book. Returns how many calls were in doubt."""
    runs, settled = bank.router.runs, 0
    for run in runs.list(status="stopped", limit=1000).runs:
        assert run.reason == "OUTCOME_UNKNOWN"
        for call in runs.show(run.run_id).calls:
            if call.acted and call.state not in (CALL_STATE_SUCCEEDED, CALL_STATE_FAILED):
                order = json.loads(call.input_json)
                has_paid = f"{order['tag']}/{order['step']}" in bank.lines("paid")
                verdict = (
                    {"output": {"result": order["amount"]}} if has_paid else {"never_ran": True}
                )
                runs.resume(run.run_id, call=call.key, **verdict)
                settled += 1
    return settled


@pytest.mark.timeout(120 + 5 * KILLS)
@pytest.mark.parametrize("store", ["SQLite", "PostgreSQL"])
def test_no_run_is_lost_no_effect_repeated_and_every_result_right(stage, store):
    rng, accepted, stop = random.Random(SEED), {}, threading.Event()
    with postgres.running() if store == "PostgreSQL" else contextlib.nullcontext() as server:
        bank = Bank(stage, **({"routers": 2, "store": server.new_database()} if server else {}))
        kinds = [bank.routers, *([each] for each in bank.services.values())]
        victims = [kinds[number % len(kinds)] for number in range(KILLS)]
        rng.shuffle(victims)
        starter = threading.Thread(target=keep_starting, args=(bank, accepted, stop))
        starter.start()
        try:
            for kind in victims:
                paid = len(bank.lines("paid"))
                eventually(lambda paid=paid: len(bank.lines("paid")) > paid)
                time.sleep(rng.uniform(0, 0.3))
                restart(rng.choice(kind))
        finally:
            stop.set()
            starter.join()
        bank.wait_until_up()

        doubts, runs = 0, bank.router.runs
        while runs.list(status="running").runs or runs.list(status="stopped").runs:
            doubts += settle_doubts(bank)
            time.sleep(0.1)

        assert len(accepted) >= KILLS
        for run_id in accepted:
            assert status_name(runs.show(run_id).summary.status) == "succeeded"
            assert bank.client.wait(run_id).output == {"result": TOTAL}
        paid = Counter(bank.lines("paid"))
        assert set(paid.values()) == {1}
        assert {f"{tag}/{step}" for tag in accepted.values() for step in range(STEPS)} <= set(paid)
    print(f"{store}: {KILLS} kills, {len(accepted)} runs, {len(paid)} effects, {doubts} in doubt")

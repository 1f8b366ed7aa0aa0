"""Turns wishes into the processes to run, by asking a child what each file holds."""

import asyncio
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from google.protobuf.json_format import ParseDict

from skillway.contract import Contract
from skillway.host.loader import is_path, split_target
from skillway.processes import Nursery
from skillway.v1 import contract_pb2
from skillway_cli.supervisor.child import no_service
from skillway_cli.supervisor.process import spawned
from skillway_cli.supervisor.wishes import Wish, all_wishes, stamp
from skillway_router.config.layers import Loaded

Stamps = tuple[tuple[str, object], ...]


@dataclass(frozen=True)
class Launch:
    """One process. A saved file or a changed setting makes a different launch."""

    wish: Wish
    replica: int
    code: Stamps
    contract: Contract = field(compare=False)


@dataclass
class Plan:
    launches: list[Launch]
    errors: list[str]

    @property
    def contracts(self) -> list[Contract]:
        return [launch.contract for launch in self.launches if launch.replica == 0]


@dataclass
class _Finding:
    files: Stamps
    launches: list[Launch]
    error: str | None = None


class Planner:
    def __init__(self, targets: Sequence[str], nursery: Nursery) -> None:
        self._targets = targets
        self._nursery = nursery
        self._findings: dict[Wish, _Finding] = {}
        self._inspections = asyncio.Semaphore(2 * (os.cpu_count() or 1))

    def fingerprint(self, loaded: Loaded) -> object:
        """Changes whenever a new plan might differ."""
        files = {file for finding in self._findings.values() for file, _ in finding.files}
        return all_wishes(self._targets, loaded), _stamps(files)

    async def plan(self, loaded: Loaded) -> Plan:
        wishes = all_wishes(self._targets, loaded)
        findings = await asyncio.gather(*map(self._examine, wishes))
        self._findings = dict(zip(wishes, findings, strict=True))
        errors = [finding.error for finding in findings if finding.error]
        launches: list[Launch] = []
        owners: dict[str, Launch] = {}
        configured = {each.wish.target for f in findings for each in f.launches if each.wish.name}
        for launch in (launch for finding in findings for launch in finding.launches):
            if launch.wish.name is None and launch.wish.target in configured:
                continue  # Its entry in the project file runs it, with its settings.
            owner = owners.setdefault(launch.contract.label, launch)
            if owner.wish.target != launch.wish.target:
                errors.append(
                    f"{launch.contract.label} is defined twice, by {owner.wish.target} and "
                    f"{launch.wish.target}. Give one another name or version."
                )
            elif launch not in launches:
                launches.append(launch)
        return Plan(launches, list(dict.fromkeys(errors)))

    async def _examine(self, wish: Wish) -> _Finding:
        known = self._findings.get(wish)
        if known and known.files == _stamps({file for file, _ in known.files}):
            return known
        source = split_target(wish.target)[0]
        own_file = {source} if is_path(source) else set()
        async with self._inspections, spawned(self._nursery, wish, task="inspect") as process:
            answer = await process.answer()
        files = {*own_file, *answer.get("files", ())}
        if "error" not in answer and (answer["contracts"] or wish.scanned):
            code = _stamps(files)
            return _Finding(code, list(_launches(wish, answer["contracts"], code)))
        # What ran before keeps running. The fix may be a new file, which changes its folder.
        earlier = (
            f for w, f in self._findings.items() if (w.target, w.name) == (wish.target, wish.name)
        )
        launches = next((finding.launches for finding in earlier), [])
        error = answer.get("error") or no_service(wish.target)
        error = error if "files" in answer else f"{source}: {error}"  # It died without a word.
        files |= {str(Path(file).parent) for file in own_file}
        return _Finding(
            _stamps(files), launches, f"{wish.origin}: {error}" if wish.origin else error
        )


def _launches(wish: Wish, contracts: dict[str, Any], code: Stamps) -> Iterator[Launch]:
    source = split_target(wish.target)[0]
    for key, fields in contracts.items():
        contract = Contract.from_proto(ParseDict(fields, contract_pb2.Contract()))
        exact = replace(wish, target=f"{source}:{key}", replicas=1, scanned=False)
        yield from (Launch(exact, replica, code, contract) for replica in range(wish.replicas))


def _stamps(files: set[str]) -> Stamps:
    return tuple((file, stamp(file)) for file in sorted(files))

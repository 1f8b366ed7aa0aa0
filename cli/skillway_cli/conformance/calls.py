"""The checks that may run a service's own work, and the rule for when they are allowed."""

import json
from dataclasses import dataclass
from typing import Any

from skillway.contract import Effects
from skillway.errors import SetupError
from skillway.schema import Mismatch, Schema
from skillway_cli.conformance import answers
from skillway_cli.conformance.contracts import Reading
from skillway_cli.conformance.methods import MALFORMED, Method
from skillway_cli.conformance.report import Report
from skillway_cli.conformance.samples import sample_input
from skillway_router.config.model import Limits


@dataclass(frozen=True)
class Calls:
    reading: Reading
    given: dict[str, Any] | None  # The user's input.
    limits: Limits
    report: Report

    def __post_init__(self) -> None:
        if self.given is not None:
            schema = Schema(self.reading.contract.input_schema)
            try:
                schema.check(json.dumps(self.given).encode(), self.limits.max_json_nesting)
            except Mismatch as mismatch:
                raise SetupError(f"--input does not fit the service: {mismatch}.") from None

    @property
    def allowed(self) -> bool:
        """This covers malformed input too: a service that never reads its input would run."""
        return self.given is not None or self.reading.contract.effects is Effects.READ_ONLY

    async def check(self, method: Method) -> None:
        if not self.allowed:
            self.report.skipped(
                f"{method.name} calls",
                f"Its effects are {self.reading.contract.effects.name}, so a call may change "
                "something. To allow calls, give --input.",
            )
            return
        answer = await method.call(MALFORMED)
        if fault := answers.absence_fault(method.name, answer):
            self.report.broken(method.name, fault)
            return
        self.report.judge(f"{method.name}, malformed input", answers.malformed_input_fault(answer))
        await self._check_valid_input(method)

    async def _check_valid_input(self, method: Method) -> None:
        check, contract = f"{method.name}, valid input", self.reading.contract
        if contract.uses and method.name != "Link":
            self.report.skipped(check, "An agent can do its work only on a link.")
            return
        if (payload := self._valid_input()) is None:
            self.report.skipped(check, "No input could be made from its schema. Give --input.")
            return
        answer = await method.call(payload)
        faults = list(answers.valid_input_faults(answer, contract, self.limits))
        if not faults and (why := answers.why_no_output(answer)):
            self.report.skipped(check, why)
        else:
            self.report.judge(check, *faults)

    def _valid_input(self) -> bytes | None:
        if self.given is not None:
            return json.dumps(self.given).encode()
        if "input_schema_json" in self.reading.faults:
            return None
        return sample_input(self.reading.contract.input_schema)

"""What the checks found."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

Outcome = Literal["passed", "broken", "skipped"]


@dataclass(frozen=True)
class Finding:
    """`message` says what is wrong and the fix, or why the check was skipped."""

    check: str
    outcome: Outcome
    message: str = ""


@dataclass
class Report:
    address: str
    service: str | None = None
    findings: list[Finding] = field(default_factory=list)

    def passed(self, check: str) -> None:
        self.findings.append(Finding(check, "passed"))

    def broken(self, check: str, message: str) -> None:
        self.findings.append(Finding(check, "broken", message))

    def skipped(self, check: str, why: str) -> None:
        self.findings.append(Finding(check, "skipped", why))

    def judge(self, check: str, *faults: str | None) -> None:
        """Record each of `faults`, or a pass if there is none."""
        for fault in filter(None, faults):
            self.broken(check, fault)
        if not any(faults):
            self.passed(check)

    def count(self, outcome: Outcome) -> int:
        return sum(each.outcome == outcome for each in self.findings)

    def as_json(self) -> dict[str, Any]:
        return {"valid": not self.count("broken"), **asdict(self)}

    def lines(self) -> Iterator[str]:
        for each in self.findings:
            yield f"{each.outcome:8} {each.check}" + (f": {each.message}" if each.message else "")
        subject = f"{self.service} at {self.address}" if self.service else self.address
        totals = f"{self.count('passed')} passed, {self.count('broken')} broken"
        verdict = "Not valid" if self.count("broken") else "Valid"
        yield f"{verdict}: {subject}. {totals}, {self.count('skipped')} skipped."

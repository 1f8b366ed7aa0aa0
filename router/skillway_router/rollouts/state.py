"""What is stored about a service's traffic.

These models are a stored format. Add fields with defaults, and migrate anything else.
"""

from typing import Any, Literal

from google.protobuf.json_format import MessageToDict, ParseDict
from pydantic import BaseModel, ConfigDict

from skillway.contract import Contract
from skillway.v1 import contract_pb2

Phase = Literal[
    "shadowing", "running", "paused", "awaiting_promotion", "promoted", "rolled_back", "ended"
]
WHOLE_SERVICE = "*"


class Stored(BaseModel):
    # Fields from a newer router pass through an older one while both are running.
    model_config = ConfigDict(frozen=True, extra="allow")


class Step(Stored):
    percent: float
    min_calls: int
    min_time: float


class Rollout(Stored):
    """It keeps the policy that it began with, so every router judges it alike."""

    id: str
    stable: str
    candidate: str
    candidate_contract: dict[str, Any]  # As it passed the gate.
    phase: Phase
    steps: list[Step]
    manual: bool
    false_alarm_rate: float
    warm_up_calls: int
    slow_factor: float
    step: int = 0
    percent: float
    step_began: float
    held_at: int | None = None  # The last step at which people were told of a hold.
    verdict: str = ""  # Once it has ended.

    @property
    def in_progress(self) -> bool:
        return self.phase not in ("promoted", "rolled_back", "ended")


class ServiceState(Stored):
    stable: str | None = None
    # So that a router which has never met stable can still tell what may stand in for it.
    stable_contract: dict[str, Any] | None = None
    previous_stable: str | None = None
    rolled_back: list[str] = []
    superseded: list[str] = []
    disabled: list[str] = []
    weights: dict[str, float] = {}
    rollout: Rollout | None = None

    @property
    def live_rollout(self) -> Rollout | None:
        return self.rollout if self.rollout and self.rollout.in_progress else None

    def weights_over(self, configured: dict[str, float]) -> dict[str, float]:
        """The weights in force. A stale file cannot undo a rollback or a promotion."""
        rollout = self.live_rollout
        if rollout and rollout.phase != "shadowing":
            return {rollout.stable: 100 - rollout.percent, rollout.candidate: rollout.percent}
        barred = [*self.rolled_back, *([] if self.weights else self.superseded)]
        barred += [rollout.candidate] if rollout else []
        weights: dict[str, float] = {}
        for version, weight in (self.weights or configured).items():
            heir = self.stable if self.stable and version in barred else version
            weights[heir] = weights.get(heir, 0) + weight
        return weights


def store_contract(contract: Contract) -> dict[str, Any]:
    return MessageToDict(contract.to_proto())


def load_contract(document: dict[str, Any]) -> Contract:
    return Contract.from_proto(
        ParseDict(document, contract_pb2.Contract(), ignore_unknown_fields=True)
    )

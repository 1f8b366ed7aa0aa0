"""Describes rollouts to operators."""

import dataclasses
from collections.abc import Iterator

from skillway.v1 import admin_pb2 as pb
from skillway_router.rollouts import evidence
from skillway_router.rollouts.controller import Controller
from skillway_router.rollouts.ledger import Dossier
from skillway_router.rollouts.state import WHOLE_SERVICE, Rollout, ServiceState
from skillway_router.rollouts.tally import Side, Tally
from skillway_router.routing import choice
from skillway_router.routing.mesh import Mesh


async def describe(name: str, controller: Controller, mesh: Mesh) -> list[pb.RolloutStatus]:
    """One service's or, with no name, every one's."""
    dossiers = await controller.dossiers([name] if name else [])
    if name and not dossiers[0].revision:
        mesh.catalog.find_stable(name)
    return [_status(dossier, controller, mesh) for dossier in dossiers]


def _status(dossier: Dossier, controller: Controller, mesh: Mesh) -> pb.RolloutStatus:
    name, state, tally = dossier.name, dossier.state, dossier.tally
    rollout, known = state.rollout, name in mesh.catalog.services
    shares = (
        {each.number: share for each, share in choice.shares(name, mesh).items()} if known else {}
    )
    sides = {rollout.stable: tally.stable, rollout.candidate: tally.canary} if rollout else {}
    status = pb.RolloutStatus(
        name=name,
        revision=dossier.revision,
        stable=mesh.catalog.stable(name).number if known else state.stable or "",
        verdict=_verdict(name, rollout, tally, controller)
        if rollout
        else "there has been no rollout",
        versions=[
            _figures(each, shares.get(each, 0), sides.get(each, Side())) for each in sides | shares
        ],
        history=[event.to_proto() for event in dossier.history],
        warnings=_warnings(state, controller),
    )
    if rollout:
        status.id, status.candidate, status.step = rollout.id, rollout.candidate, rollout.step
        status.phase = pb.Phase.Value(f"PHASE_{rollout.phase.upper()}")
        status.steps.extend(step.percent for step in rollout.steps)
        shadow = tally.shadow
        if rollout.phase == "shadowing" or shadow.compared or shadow.failed:
            status.shadow.CopyFrom(pb.ShadowFigures(**dataclasses.asdict(shadow)))
        else:
            for signal in evidence.SIGNALS:
                threshold = evidence.threshold(signal, rollout.false_alarm_rate)
                status.evidence.add(
                    signal=signal, value=evidence.weigh(signal, tally), threshold=threshold
                )
    return status


def _verdict(name: str, rollout: Rollout, tally: Tally, controller: Controller) -> str:
    match rollout.phase:
        case "shadowing":
            shadow = tally.shadow
            if not shadow.compared + shadow.failed:
                return "not enough data: no call has been copied yet"
            differing = f"{shadow.differed:,} of {shadow.compared:,} answers differ"
            return f"shadowing: {differing}, and {shadow.failed:,} copies failed"
        case "running":
            return controller.hindrance(name, rollout, tally) or "this step is passed"
        case "paused":
            return f"paused at {rollout.percent:g}%; the judge can still roll it back"
        case "awaiting_promotion":
            return "it passed every step, and waits for `skillway rollout promote`"
        case _:
            return rollout.verdict


def _figures(number: str, share: float, side: Side) -> pb.VersionFigures:
    figures = pb.VersionFigures(version=number, share=share, calls=side.calls, errors=side.errors)
    figures.median.FromNanoseconds(int(side.quantile(0.5) * 1e9))
    figures.p99.FromNanoseconds(int(side.quantile(0.99) * 1e9))
    return figures


def _warnings(state: ServiceState, controller: Controller) -> Iterator[str]:
    if outage := controller.ledger.outage:
        yield f"the store is down ({outage}), so this is what one router last knew"
    for switch in state.disabled:
        yield f"{'the whole service' if switch == WHOLE_SERVICE else switch} is disabled"
    if state.weights:
        yield "weights were set by hand, and override the configuration's until they are cleared"

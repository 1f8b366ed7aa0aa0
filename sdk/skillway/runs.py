"""Looks up, replays and steers the runs that a router has recorded."""

from datetime import datetime
from typing import Any

from pydantic_core import to_json

from skillway.errors import InvalidInput
from skillway.hints import quoted, suggest
from skillway.v1 import runs_pb2 as pb
from skillway.v1.runs_pb2_grpc import RunsStub
from skillway.wire.plain_client import PlainClient


class Runs(PlainClient):
    """The `Runs` service, whose messages it returns. Raises `MeshError`."""

    def list(
        self,
        *,
        service: str = "",
        status: str = "",
        user: str = "",
        since: datetime | None = None,
        before: datetime | None = None,
        keywords: str = "",
        limit: int = 20,
    ) -> pb.ListRunsResponse:
        statuses = {status_name(number): number for number in pb.RunStatus.values() if number}
        if status and status.lower() not in statuses:
            raise InvalidInput(f"There is no status {quoted(status)}. {suggest(status, statuses)}")
        request = pb.ListRunsRequest(
            service=service,
            status=statuses.get(status.lower(), pb.RUN_STATUS_UNSPECIFIED),
            user=user,
            since=since.timestamp() if since else 0,
            before=before.timestamp() if before else 0,
            keywords=keywords,
            limit=limit,
        )
        return self._ask(lambda channel: RunsStub(channel).ListRuns, request)

    def show(self, run_id: str, *, max_chars: int | None = None, call: str = "") -> pb.Run:
        request = pb.GetRunRequest(run_id=run_id, max_chars=max_chars, call_key=call)
        return self._ask(lambda channel: RunsStub(channel).GetRun, request)

    def diff(self, before: str, after: str) -> pb.DiffRunsResponse:
        request = pb.DiffRunsRequest(before=before, after=after)
        return self._ask(lambda channel: RunsStub(channel).DiffRuns, request)

    def replay(self, run_id: str, *, live: str = "", version: str = "") -> pb.Replay:
        request = pb.ReplayRunRequest(run_id=run_id, live=live, live_version=version)
        return self._ask(lambda channel: RunsStub(channel).ReplayRun, request, None)

    def resume(
        self,
        run_id: str,
        *,
        output: Any = None,
        never_ran: bool = False,
        failure: str | None = None,
        call: str = "",
        accept_divergence: bool = False,
    ) -> pb.RunSummary:
        """For a call in doubt, give one of `output`, `never_ran` and `failure`."""
        outcomes: dict[str, Any] = {
            "output_json": None if output is None else to_json(output).decode(),
            "never_ran": never_ran or None,
            "failure": failure,
        }
        if sum(each is not None for each in outcomes.values()) > 1:
            raise InvalidInput(
                "Say one thing of the call: its output, its failure or that it never ran."
            )
        request = pb.ResumeRunRequest(
            run_id=run_id, call_key=call, accept_divergence=accept_divergence, **outcomes
        )
        return self._ask(lambda channel: RunsStub(channel).ResumeRun, request)

    def cancel(self, run_id: str) -> pb.RunSummary:
        return self._ask(
            lambda channel: RunsStub(channel).CancelRun, pb.RunReference(run_id=run_id)
        )


def status_name(status: "pb.RunStatus.ValueType") -> str:
    return pb.RunStatus.Name(status).removeprefix("RUN_STATUS_").lower()

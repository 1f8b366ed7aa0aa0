"""Shows runs, their differences and their replays."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime

from skillway.runs import status_name
from skillway.v1 import runs_pb2 as pb
from skillway_cli import output

_GIST_CHARS = 60
_MOST_REPLAYS_SHOWN = 10


def print_page(page: pb.ListRunsResponse) -> None:
    if page.runs:
        headings = [
            "RUN",
            "STARTED",
            "SERVICE",
            "STATUS",
            "TOOK",
            "CALLS",
            "TOKENS",
            "USER",
            "ABOUT",
        ]
        output.print_table(headings, map(_row, page.runs))
    else:
        output.say("No recorded run fits.")
    if page.lost_records:
        output.note(f"warning: this router could not store {page.lost_records:,} records.")


def _row(run: pb.RunSummary) -> list[str]:
    return [
        run.run_id[:12],
        f"{datetime.fromtimestamp(run.started_at):%Y-%m-%d %H:%M:%S}",
        f"{run.service} {run.version}",
        f"{status_name(run.status)} {run.reason}".strip(),
        _seconds(run.ended_at - run.started_at) if run.ended_at else "",
        str(run.calls),
        f"{run.tokens:,}" if run.tokens else "",
        run.user,
        _one_line(run.message or run.gist)[:_GIST_CHARS],
    ]


def print_summary(run: pb.RunSummary) -> None:
    facts = [
        status_name(run.status),
        *(["durable"] if run.durable else []),
        f"started {datetime.fromtimestamp(run.started_at):%Y-%m-%d %H:%M:%S}",
        *([f"by {run.user}"] if run.user else []),
    ]
    output.say(f"Run {run.run_id}: {', '.join(facts)}")
    if run.message:
        output.say(f"{run.reason}: {_one_line(run.message)}".removeprefix(": "))
    if run.incomplete:
        output.say("Some of its records could not be stored.")


def print_run(run: pb.Run) -> None:
    print_summary(run.summary)
    depths: dict[str, int] = {}
    for call in run.calls:
        depth = depths[call.key] = depths.get(call.parent_key, -1) + 1
        heading, *details = _call_lines(call, run.summary.started_at)
        output.say("    " * depth + heading)
        for line in details:
            output.say("    " * depth + "  " + _one_line(line))


def _call_lines(call: pb.CallRecord, run_began: float) -> Iterator[str]:
    state = pb.CallState.Name(call.state).removeprefix("CALL_STATE_").lower()
    is_unsettled = call.acted and call.state in (pb.CALL_STATE_RUNNING, pb.CALL_STATE_ABANDONED)
    fallback = f" -> {call.served_by}" if call.served_by not in ("", call.target) else ""
    facts = [
        f"{call.target}{fallback} {call.version}".strip(),
        f"{state}, outcome unknown" if is_unsettled else state,
        f"at +{_seconds(max(0, call.started_at - run_began))}",
        *([f"took {_seconds(call.elapsed_seconds)}"] if call.elapsed_seconds else []),
        *([output.describe_usage(call.usage)] if call.HasField("usage") else []),
        *([f"settled by {call.settled_by}"] if call.settled_by else []),
    ]
    yield f"{'  '.join(facts)}  [{call.key[:8]}]"
    if call.withheld:
        yield "(its payloads were not kept)"
    for side in ("input", "output"):
        if text := getattr(call, f"{side}_json"):
            more = getattr(call, f"{side}_chars") - len(text)
            yield f"{side}: {text}" + (f"… ({more:,} more characters)" if more else "")
    is_its_error = len(call.failed_attempts) == 1 and call.state != pb.CALL_STATE_SUCCEEDED
    for number, each in enumerate([] if is_its_error else call.failed_attempts, 1):
        where = f"{each.service} {each.version} at {each.instance}"
        yield f"attempt {number}: {where}: {each.reason}: {each.message}"
    if call.HasField("failure"):
        yield f"error: {call.failure.reason}: {call.failure.message}"


def print_differences(differences: Sequence[pb.Difference]) -> None:
    rows = ([it.call, it.field, it.before or "(none)", it.after or "(none)"] for it in differences)
    output.print_table(["CALL", "FIELD", "BEFORE", "AFTER"], rows)


def print_replay(replay: pb.Replay) -> None:
    output.say(f"{_verdict(replay).capitalize()}. {_one_line(replay.message)}")
    if replay.differences:
        print_differences(replay.differences)
    spent = (
        f" Models spent {output.describe_usage(replay.usage)}." if replay.HasField("usage") else ""
    )
    output.say(f"Calls answered from the record: {replay.recalled}.{spent}")


def print_trial(replays: Sequence[pb.Replay]) -> None:
    counts = ", ".join(
        f"{count} {verdict}" for verdict, count in Counter(map(_verdict, replays)).items()
    )
    output.say(f"Replayed {len(replays)} recorded calls: {counts}.")
    for each in [it for it in replays if it.verdict != pb.REPLAY_VERDICT_SAME][
        :_MOST_REPLAYS_SHOWN
    ]:
        output.say(f"  {each.run_id[:12]} {_verdict(each)}: {_one_line(each.message)}")


def _verdict(replay: pb.Replay) -> str:
    return pb.ReplayVerdict.Name(replay.verdict).removeprefix("REPLAY_VERDICT_").lower()


def _seconds(seconds: float) -> str:
    return f"{seconds * 1000:.1f} ms" if seconds < 1 else f"{seconds:.1f} s"


def _one_line(text: str) -> str:
    """So that a payload cannot pass for a line of ours."""
    return text.replace("\n", " ")

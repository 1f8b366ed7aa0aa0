"""How long one call may work, and how much it may return."""

from collections.abc import Callable
from typing import Annotated

from pydantic import ByteSize, Field

from skillway import BlockingContext, Context, SkillError

# Escaped as JSON, text can grow sixfold, and must still fit the mesh's default payload limit.
OutputSize = Annotated[ByteSize, Field(gt=0, le=2 * 2**20)]


def seconds_for(ctx: Context | BlockingContext, limit: float) -> float:
    """`limit`, or less, so as to give up before the deadline: missing it counts as a hang."""
    return min(limit, 0.9 * ctx.remaining)


def time_check(ctx: BlockingContext, limit: float) -> Callable[[], bool]:
    """Tells a loop whether to go on: not after `limit`, nor once the call is cancelled."""
    spare = ctx.remaining - seconds_for(ctx, limit)
    return lambda: ctx.remaining > spare


def timed_out(subject: str, seconds: float, advice: str) -> SkillError:
    return SkillError("TIMED_OUT", f"{subject} did not finish in {seconds:.3g} s. {advice}")


def clip(text: str, size: int) -> str:
    """As much of the start of `text` as fits `size` bytes of UTF-8."""
    return text[:size].encode()[:size].decode(errors="ignore")

"""The demo's own services, beside the built-in ones."""

import asyncio

from skillway import Context, Effects, agent, skill
from skillway_skills.text_splitter import Chunks
from skillway_skills.word_count import Count, word_count


@skill(name="word_count", version="2.0.0", effects=Effects.READ_ONLY)
def word_count_next(text: str) -> Count:
    """Count the words in a text, a line at a time."""
    return Count(words=sum(word_count(line).words for line in text.splitlines()))


@skill(name="word_count", version="3.0.0", effects=Effects.READ_ONLY)
def word_count_with_a_bug(text: str) -> Count:
    """Count the words in a text, or try to."""
    return Count.model_validate({"count": len(text.split())})


@skill(version="1.0.0", effects=Effects.READ_ONLY)
def line_splitter(text: str, max_chars: int = 1000) -> Chunks:
    """Split a text after whole lines: cruder than text_splitter, and its fallback."""
    chunks = [""]
    for line in text.splitlines(keepends=True):
        if chunks[-1] and len(chunks[-1]) + len(line) > max_chars:
            chunks.append("")
        chunks[-1] += line
    return Chunks(chunks=chunks)


@skill(version="1.0.0", effects=Effects.READ_ONLY)
async def proofread(ctx: Context, seconds: float) -> None:
    """Take a long time, and note how much time it was given and how much it used."""
    ctx.metrics.gauge("given", ctx.remaining)
    began = asyncio.get_running_loop().time()
    try:
        await asyncio.sleep(seconds)
    finally:
        ctx.metrics.gauge("ran", asyncio.get_running_loop().time() - began)


@agent(version="1.0.0", uses=["proofread"], effects=Effects.READ_ONLY)
async def editor(ctx: Context, think: float, proofread: float) -> None:
    """Think for a while, then call a slow skill with no timeout of its own."""
    await asyncio.sleep(think)
    await ctx.call("proofread", {"seconds": proofread})

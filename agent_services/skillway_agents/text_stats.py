"""Measures a text with the built-in skills."""

import asyncio

from pydantic import BaseModel

from skillway import Context, Effects, agent

_CHUNK_CHARS = 2000
_MOST_CHUNKS = 200  # Longer texts get longer chunks, to stay well within a run's budget of calls.


class Stats(BaseModel):
    characters: int
    chunks: int
    words: int


@agent(
    version="1.0.0", uses=["text_splitter", "word_count"], effects=Effects.READ_ONLY, tags=["text"]
)
async def text_stats(ctx: Context, text: str) -> Stats:
    """Split a text into chunks, and count the words of all of them at once.

    Args:
        text: The text to measure.
    """
    max_chars = max(_CHUNK_CHARS, len(text) // _MOST_CHUNKS)
    chunks = (await ctx.call("text_splitter", {"text": text, "max_chars": max_chars}))["chunks"]
    await ctx.emit({"chunks": len(chunks)}, kind="split")
    counts = await asyncio.gather(*(ctx.call("word_count", {"text": chunk}) for chunk in chunks))
    words = sum(count["words"] for count in counts)
    return Stats(characters=len(text), chunks=len(chunks), words=words)

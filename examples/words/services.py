"""Two versions of a skill, its fallback, and an agent that streams its progress."""

import re

from pydantic import BaseModel

from skillway import Context, Effects, agent, skill


class Count(BaseModel):
    words: int


@skill(version="1.0.0", effects=Effects.READ_ONLY)
def word_count(text: str) -> Count:
    """Count the words in a text."""
    return Count(words=len(text.split()))


@skill(name="word_count", version="2.0.0", effects=Effects.READ_ONLY)
def word_count_without_punctuation(text: str) -> Count:
    """Count the words in a text, and not its stray punctuation."""
    return Count(words=len(re.findall(r"\w\S*", text)))


@skill(version="1.0.0", effects=Effects.READ_ONLY)
def rough_count(text: str) -> Count:
    """Guess the number of words from a text's length."""
    return Count(words=len(text) // 5)


@agent(version="1.0.0", uses=["word_count"], effects=Effects.READ_ONLY)
async def total(ctx: Context, texts: list[str]) -> Count:
    """Count the words in several texts."""
    words = 0
    for done, text in enumerate(texts, 1):
        words += (await ctx.call("word_count", {"text": text}))["words"]
        await ctx.emit({"done": done, "of": len(texts)}, kind="progress")
    return Count(words=words)

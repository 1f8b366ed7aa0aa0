from pydantic import BaseModel

from skillway import Context, Effects, agent, skill


class Count(BaseModel):
    words: int


@skill(version="1.0.0", effects=Effects.READ_ONLY)
def word_count(text: str) -> Count:
    """Count the words in a text.

    Args:
        text: The text to count.
    """
    return Count(words=len(text.split()))


@agent(version="1.0.0", uses=["word_count"], effects=Effects.READ_ONLY)
async def total(ctx: Context, texts: list[str]) -> Count:
    """Count the words in several texts.

    Args:
        texts: The texts to count.
    """
    counts = [await ctx.call("word_count", {"text": text}) for text in texts]
    return Count(words=sum(count["words"] for count in counts))

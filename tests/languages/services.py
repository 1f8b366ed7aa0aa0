"""The Python end of the tests: the examples' skill as version 1, and an agent that uses it."""

import asyncio
from string import ascii_lowercase

from pydantic import BaseModel

from skillway import Context, Effects, MeshError, SkillError, agent, skill

NAMES = """Alfa Bravo Charlie Delta Echo Foxtrot Golf Hotel India Juliett Kilo Lima Mike November
    Oscar Papa Quebec Romeo Sierra Tango Uniform Victor Whiskey Xray Yankee Zulu"""
ALPHABET = dict(zip(ascii_lowercase, NAMES.split(), strict=True))


class Spelling(BaseModel):
    spelling: str


@skill(version="1.0.0", effects=Effects.READ_ONLY)
async def spell(ctx: Context, word: str) -> Spelling:
    names = []
    for letter in word.lower():
        if letter not in ALPHABET:
            raise SkillError("UNKNOWN_LETTER", f"'{letter}' has no name.")
        await asyncio.sleep(0.05)
        await ctx.emit(ALPHABET[letter], kind="letter")
        names.append(ALPHABET[letter])
    return Spelling(spelling=" ".join(names))


@skill(effects=Effects.READ_ONLY, timeout=3600)
async def witness(ctx: Context, padding: int = 0) -> dict:
    return {"user": ctx.user, "remaining": ctx.remaining, "padding": "x" * padding}


@agent(uses=["spell"], effects=Effects.READ_ONLY)
async def operator(ctx: Context, word: str, timeout: float = 20) -> dict:
    """Say what became of a streamed call to `spell`."""
    try:
        async with ctx.stream("spell", {"word": word}, timeout=timeout) as stream:
            events = [[event.kind, event.data] async for event in stream]
    except MeshError as error:
        return {"reason": error.reason, "service": error.service, "message": error.message}
    return {"events": events, "version": stream.reply.version, **stream.reply.output}

"""Reads a response's body up to a limit, however far it would expand."""

import zlib
from dataclasses import dataclass

import httpx
from pydantic import TypeAdapter

from skillway.hints import quoted
from skillway_skills.files.text import Encoding

_ENCODING = TypeAdapter[str](Encoding)


@dataclass(frozen=True)
class Body:
    content: bytes
    truncated: bool
    charset: str | None

    def text(self) -> str | None:
        """None if it is binary, or in a charset that does not exist."""
        try:
            text = self.content.decode(
                _ENCODING.validate_python(self.charset or "utf-8"), "replace"
            )
        except ValueError:
            return None
        return None if "\0" in text else text.removeprefix("\ufeff")


async def read_body(response: httpx.Response, limit: int) -> Body:
    # httpx would inflate each chunk whole, and as many times over as the server says.
    coding = response.headers.get("content-encoding", "").lower()
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32) if coding in ("gzip", "deflate") else None
    content, unfinished = bytearray(), False
    async for chunk in response.aiter_raw():
        if inflater:
            try:
                chunk = inflater.decompress(chunk, limit + 1 - len(content))
            except zlib.error as error:
                raise httpx.DecodingError(f"its {coding} body is damaged") from error
            unfinished = not inflater.eof or bool(inflater.unused_data)
        elif coding not in ("", "identity"):
            raise httpx.DecodingError(f"its body is packed as {quoted(coding)}, not as gzip")
        content += chunk
        if len(content) > limit or (inflater and inflater.unused_data):
            break
    truncated = unfinished or len(content) > limit
    return Body(bytes(content[:limit]), truncated, response.charset_encoding)

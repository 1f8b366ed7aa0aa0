"""Carries all that a child writes to its parent's log.

Records and Python's prints travel as messages on a pipe of their own, so nothing that reaches the
child's real standard output or error can pass for one. A print is sent before its line has ended,
so a crash loses none of it.
"""

import asyncio
import contextlib
import json
import os
from collections.abc import Callable

from skillway import secrets
from skillway.logs import prints, records, sinks
from skillway.logs.records import Record

_CHUNK = 2**16  # What a pipe holds. One for each turn of the loop lets the router keep up.
_LONGEST_MESSAGE = 2**23


class Sender:
    """The child's end."""

    def __init__(self, descriptor: int) -> None:
        os.set_inheritable(descriptor, False)
        self._descriptor = descriptor
        self._shared = 0

    def send_record(self, record: Record) -> None:
        self._send("record", record)

    def send_print(self, piece: str, origin: Record) -> None:
        self._send("print", piece, origin)

    def share_secrets(self) -> None:
        """For the parent to mask where only it can: in pieces, and in what bypasses Python."""
        if len(known := secrets.known()) != self._shared:
            self._shared = len(known)
            self._send("secrets", known)

    def _send(self, *message: object) -> None:
        with sinks.lock:
            self.share_secrets()
            sinks.write_line(self._descriptor, json.dumps(message))


class Receiver:
    """The parent's end. `find_run` gives the fields of the run that the child is busy with."""

    def __init__(self, service: str, messages: int, stdout: int, stderr: int) -> None:
        self.lines = prints.Lines(service, self._redact)
        self.find_run: Callable[[], Record] = dict
        self._secrets: list[str] = []
        self._unparsed = b""
        self._messages = messages
        self._streams = {stdout: "stdout", stderr: "stderr"}
        self._decoders = {descriptor: prints.new_decoder() for descriptor in self._streams}
        self._loop = asyncio.get_running_loop()
        for descriptor in (messages, *self._streams):
            os.set_blocking(descriptor, False)
        self._loop.add_reader(messages, self._read_messages)
        for descriptor in self._streams:
            self._loop.add_reader(descriptor, self._read_stream, descriptor)

    def close(self) -> None:
        """Takes only what is there: something that escaped the child may keep a pipe open."""
        for descriptor in self._streams:
            self._read_stream(descriptor)
        self.lines.flush()
        for descriptor in (self._messages, *self._streams):
            self._loop.remove_reader(descriptor)
            os.close(descriptor)

    def _read(self, descriptor: int) -> bytes:
        with contextlib.suppress(BlockingIOError):
            if chunk := os.read(descriptor, _CHUNK):
                return chunk
            self._loop.remove_reader(descriptor)
        return b""

    def _read_stream(self, descriptor: int) -> None:
        chunk = self._read(descriptor)
        self._read_messages()  # It may have told a secret before it wrote this.
        origin = {"stream": self._streams[descriptor], **records.moment(), **self.find_run()}
        self.lines.add(self._decoders[descriptor](chunk), origin)

    def _read_messages(self) -> None:
        *lines, rest = (self._unparsed + self._read(self._messages)).split(b"\n")
        self._unparsed = rest if len(rest) < _LONGEST_MESSAGE else b""
        for line in lines:
            with contextlib.suppress(ValueError):  # Forked workers' long messages can interleave.
                match json.loads(line):
                    case "record", record:
                        sinks.emit({**record, "service": self.lines.service})
                    case "print", piece, origin:
                        self.lines.add(piece, origin)
                    case "secrets", known:
                        self._secrets = known

    def _redact(self, text: str) -> str:
        # Kept apart from the router's, where one service's `sort_key` would garble another's runs.
        for secret in self._secrets:
            text = text.replace(secret, secrets.MASK)
        return secrets.redact(text)

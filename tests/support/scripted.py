"""A stand-in for a model, for `skillway.testing.run`."""

import itertools
import json

_ids = itertools.count()


def tool_call(name, arguments=None, /, *, cut_off=False, **fields):
    text = json.dumps(fields) if arguments is None else arguments
    return {"id": f"c{next(_ids)}", "name": name, "arguments": text, "cut_off": cut_off}


class Scripted:
    """Gives its replies in turn, and the last for ever: text, tool calls, or a function's."""

    def __init__(self, *replies, finish_reason="stop"):
        self.requests = []
        self._replies = itertools.chain(replies, itertools.repeat(replies[-1]))
        self._finish_reason = finish_reason

    def __call__(self, **request):
        self.requests.append(request)
        reply = next(self._replies)
        reply = reply(request) if callable(reply) else reply
        message = {"role": "assistant", "content": reply if isinstance(reply, str) else ""}
        if not isinstance(reply, str):
            message["tool_calls"] = reply if isinstance(reply, list) else [reply]
        return {"message": message, "finish_reason": self._finish_reason}

    def told(self, role="tool"):
        """What it was last shown in that role."""
        return [it["content"] for it in self.requests[-1]["messages"] if it["role"] == role]

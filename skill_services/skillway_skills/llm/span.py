"""A model's request and reply by OpenTelemetry's GenAI conventions, with none of their text."""

from typing import Any

from skillway.chat import Completion
from skillway_skills.llm.request import Request
from skillway_skills.llm.settings import Settings


def request_attributes(request: Request, settings: Settings) -> dict[str, Any]:
    url = settings.url
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": settings.provider,
        "gen_ai.request.model": settings.model,
        "gen_ai.request.max_tokens": request.max_tokens or settings.max_tokens,
        "gen_ai.request.temperature": request.temperature,
        "gen_ai.output.type": "json" if request.json_schema else None,
        "server.address": url.host,
        "server.port": url.port or (443 if url.scheme == "https" else 80),
    }
    return {name: value for name, value in attributes.items() if value is not None}


def reply_attributes(completion: Completion) -> dict[str, Any]:
    usage = completion["usage"]
    return {
        "gen_ai.response.model": completion["model"],
        "gen_ai.response.finish_reasons": [completion["finish_reason"]],
        "gen_ai.usage.input_tokens": usage["input_tokens"],
        "gen_ai.usage.output_tokens": usage["output_tokens"],
        "gen_ai.usage.cache_read.input_tokens": usage["cached_tokens"],
        "gen_ai.usage.reasoning.output_tokens": usage["reasoning_tokens"],
    }

"""An agent that asks a model, and then a skill, within a span of its own."""

from opentelemetry import trace

from skillway import Context, Effects, agent


@agent(uses=["model", "spell"], effects=Effects.READ_ONLY)
async def asker(ctx: Context, question: str, spell: bool = False) -> dict:
    reply = await ctx.call("model", {"messages": [{"role": "user", "content": question}]})
    with trace.get_tracer(__name__).start_as_current_span("own work"):
        if spell:
            await ctx.call("spell", {"word": reply["message"]["content"]})
        return ctx.trace_headers

"""Counts what models spend, for each call and all above it, and says when a budget is used up."""

from dataclasses import replace

from skillway.errors import BudgetExceeded
from skillway.usage import NO_USAGE, Usage
from skillway_router.config.model import Limits, Prices
from skillway_router.routing.call import Call


def priced(usage: Usage, prices: Prices | None) -> Usage:
    if not prices:
        return replace(usage, cost=0.0) if usage.cost else usage
    cached = min(usage.cached_tokens, usage.input_tokens)
    cost = (
        (usage.input_tokens - cached) * prices.input
        + cached * (prices.input if prices.cached_input is None else prices.cached_input)
        + usage.output_tokens * prices.output
    )
    return replace(usage, cost=cost / 1e6)


def charge(call: Call, change: Usage, limits: Limits) -> None:
    for each in call.lineage():
        each.usage = usage = (each.usage or NO_USAGE).plus(change)
        each.overspent = _verdict(each, usage, limits)  # An estimate may also be put right.
        call.run.has_overspent |= bool(each.overspent)


def refusal(call: Call) -> BudgetExceeded | None:
    if payer := next((each for each in call.lineage() if each.overspent), None):
        return BudgetExceeded(payer.overspent, service=payer.request.target)
    return None


def _verdict(call: Call, usage: Usage, limits: Limits) -> str:
    name, budget = call.request.target, call.route.budget
    if budget and budget.tokens and usage.tokens >= budget.tokens:
        spent, limit = f"{usage.tokens:,} tokens", f"its budget.tokens ({budget.tokens:,})"
    elif budget and budget.cost and usage.cost >= budget.cost:
        spent, limit = f"{usage.cost:.6g}", f"its budget.cost ({budget.cost:g})"
    elif not call.parent and usage.tokens >= limits.max_tokens_per_run:
        spent = f"{usage.tokens:,} tokens"
        limit = f"limits.max_tokens_per_run ({limits.max_tokens_per_run:,})"
    else:
        return ""
    return f"The call to '{name}' has spent {spent}, which uses up {limit}. Ask less, or raise it."

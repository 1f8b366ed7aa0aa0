"""Counts what models spend, for each call and all above it, and says when a budget is used up."""

from collections.abc import Iterator
from dataclasses import replace

from skillway.errors import BudgetExceeded
from skillway.usage import BOOKKEEPING, NO_USAGE, Usage
from skillway_router.config.model import Limits, Prices
from skillway_router.fleet.version import Version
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
        # Set each time, since an estimate may also be put right.
        each.overspent = next(_verdicts(each, usage, limits), "")
        call.run.has_overspent |= bool(each.overspent)


def refusal(call: Call, version: Version) -> BudgetExceeded | None:
    if BOOKKEEPING in version.contract.tags:
        return None
    if payer := next((each for each in call.lineage() if each.overspent), None):
        return BudgetExceeded(payer.overspent, service=payer.request.target)
    return None


def _verdicts(call: Call, usage: Usage, limits: Limits) -> Iterator[str]:
    name, budgets = call.request.target, {call.request.target: call.route.budget}
    if (attempt := call.attempt) and attempt.version.name != name:  # A fallback keeps its own.
        budgets[attempt.version.name] = attempt.version.under(attempt.route).budget
    for owner, budget in budgets.items():
        if budget and budget.tokens and usage.tokens >= budget.tokens:
            yield _words(
                owner, f"{usage.tokens:,} tokens", f"its budget.tokens ({budget.tokens:,})"
            )
        if budget and budget.cost and usage.cost >= budget.cost:
            yield _words(owner, f"{usage.cost:.6g}", f"its budget.cost ({budget.cost:g})")
    if not call.parent and usage.tokens >= (most := limits.max_tokens_per_run):
        yield _words(name, f"{usage.tokens:,} tokens", f"limits.max_tokens_per_run ({most:,})")


def _words(name: str, spent: str, limit: str) -> str:
    return f"The call to '{name}' has spent {spent}, which uses up {limit}. Ask less, or raise it."

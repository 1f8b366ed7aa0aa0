"""The rules of a made-up library that lends tools."""

from datetime import date, timedelta

LOAN_DAYS = 14


def due_date(borrowed: date, renewals: int = 0) -> date:
    """The day by which a tool must be back. Each renewal adds a whole loan period."""
    return borrowed + timedelta(days=LOAN_DAYS * (1 + renewals))


def late_fee(days_late: int) -> int:
    """Charge 2 euros for each day that a tool is late, up to 30 euros."""
    return min(2 * max(days_late, 0), 30)

"""A service's own measurements, which `skillway describe` and the router's `/metrics` show."""

import threading

MAX_NAMES = 1000


class Metrics:
    """Totals for one process since it started. Safe to use from any thread."""

    def __init__(self) -> None:
        self._values: dict[str, float] = {}
        self._lock = threading.Lock()

    def count(self, name: str, amount: float = 1) -> None:
        """Add to a total."""
        with self._lock:
            self._set(name, self._values.get(name, 0) + amount)

    def gauge(self, name: str, value: float) -> None:
        """Note a current value."""
        with self._lock:
            self._set(name, value)

    def observe(self, name: str, value: float) -> None:
        """Note one sample, as `name_count` and `name_sum`."""
        self.count(f"{name}_count")
        self.count(f"{name}_sum", value)

    def snapshot(self) -> dict[str, float]:
        with self._lock:
            return dict(self._values)

    def _set(self, name: str, value: float) -> None:
        if name not in self._values and len(self._values) >= MAX_NAMES:
            raise ValueError(f"More than {MAX_NAMES} metric names. Keep input out of them.")
        self._values[name] = float(value)

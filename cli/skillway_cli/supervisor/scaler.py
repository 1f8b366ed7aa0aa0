"""Decides how many processes a pool should have."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from skillway_router.config.model import Pool

GROW_AFTER = 0.25  # A queue that is gone sooner would be gone before a process could start.


@dataclass
class Scaler:
    """Follows demand up once a queue has lasted, and down to the peak of a whole quiet spell."""

    clock: Callable[[], float]
    size: int = 0
    _queued_since: float = field(default=math.inf, init=False)
    _spare_since: float = field(default=math.inf, init=False)
    _peak: int = field(default=0, init=False)

    def observe(self, pool: Pool, *, calls: int, concurrency: int, all_up: bool) -> None:
        """`calls` are those running or queued, and `concurrency` is that of one process."""
        now = self.clock()
        self.size = pool.fit(self.size)
        # While one is starting or crashing, more would not help, and the rest are all needed.
        needed = pool.fit(math.ceil(calls / concurrency)) if all_up else self.size
        self._queued_since = min(self._queued_since, now) if needed > self.size else math.inf
        self._spare_since = min(self._spare_since, now) if needed < self.size else math.inf
        self._peak = max(self._peak, needed) if needed < self.size else 0
        if now - self._queued_since >= GROW_AFTER:
            self.size, self._queued_since = needed, math.inf
        elif now - self._spare_since >= pool.shrink_after:
            self.size, self._spare_since, self._peak = self._peak, math.inf, 0

"""What counts as slow, and which calls are timed against it."""

import math
from collections import deque

_QUANTILE = 0.95
_MARGIN = 0.002  # Seconds. A smaller difference may be nothing but a further machine.
_FEWEST_SAMPLES = 20
# One pause of a process slows every call that is on it, and would pass for many pieces of
# evidence. So only calls that are this far apart are timed, whichever version they get.
_SAMPLE_GAP = 0.1
_RETHINK_GAP = 1.0


class Pace:
    def __init__(self, slow_factor: float) -> None:
        self.stable_latencies: deque[float] = deque(maxlen=256)
        self.slow_after = math.inf
        self.next_sample = -math.inf
        self._slow_factor = slow_factor
        self._next_rethink = -math.inf

    def sample(self, now: float) -> None:
        """A call is being timed. Its limit comes from stable's calls before it."""
        self.next_sample = now + _SAMPLE_GAP
        if now >= self._next_rethink and len(self.stable_latencies) >= _FEWEST_SAMPLES:
            earlier = sorted(self.stable_latencies)
            high = earlier[int(_QUANTILE * (len(earlier) - 1))]
            self.slow_after = max(high * self._slow_factor, high + _MARGIN)
            self._next_rethink = now + _RETHINK_GAP

"""What routing tells those who watch it."""

from typing import TYPE_CHECKING

from skillway.errors import MeshError
from skillway.gateway.backend import Request
from skillway_router.routing.call import Call, Run

if TYPE_CHECKING:
    from skillway_router.routing.attempt import Attempt


class Observer:
    """Each method is on the path of a call, so it must be quick and must not raise."""

    def opened(self, run: Run) -> None:
        """A request has come from outside. The run's trace may be changed."""

    def refused(
        self, request: Request, run: Run, parent: "Attempt | None", error: MeshError
    ) -> None:
        """A request was turned away before it was routed. Nothing in it has been checked."""

    def began(self, call: Call) -> None:
        """A call is being routed. One that the journal answers never is."""

    def attempting(self, attempt: "Attempt") -> None:
        """An attempt has begun. Its `traceparent` may be changed."""

    def attempted(self, attempt: "Attempt", error: MeshError | None) -> None:
        """An attempt has ended."""

    def ended(self, call: Call, seconds: float, error: MeshError | None) -> None:
        """A call that began has ended."""

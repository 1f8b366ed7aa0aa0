"""What routing tells those who watch it."""

from typing import TYPE_CHECKING, Protocol

from skillway.errors import MeshError
from skillway_router.routing.call import Call

if TYPE_CHECKING:
    from skillway_router.routing.attempt import Attempt


class Observer(Protocol):
    """Each method is on the path of a call, so it must be quick and must not raise."""

    def refused(self, target: str, parent: "Attempt | None", error: MeshError) -> None:
        """A request was turned away before it was routed. `target` is as its caller typed it."""

    def attempted(self, attempt: "Attempt", error: MeshError | None) -> None:
        """An attempt has ended."""

    def ended(self, call: Call, seconds: float, error: MeshError | None) -> None:
        """A call that was routed has ended. One that the journal answered never is."""

"""Extends the router without a fork of it."""

from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, TypeVar

from pydantic import BaseModel
from pydantic_core import from_json

from skillway.contract import Effects
from skillway.gateway.backend import Response
from skillway.v1.events_pb2 import MeshEvent

__all__ = ["Call", "Hooks", "Plugin", "Proceed", "Response"]

T = TypeVar("T")

PLUGINS, SERVICES = "skillway.plugins", "skillway.services"  # The groups of entry points.


@dataclass(frozen=True, slots=True)
class Call:
    """A call that has been admitted, from outside or from an agent.

    Attributes:
        version: The one that it is to go to. Empty if only the service's fallbacks are up.
        effects: The worst of that version's own and those of what it uses.
        fallbacks: The services that may answer in its place, with no further wrapping.
        caller: The agent that made it, or None.
        is_trial: It is part of a shadow or a replay, which needs a real answer.
        is_opaque: It passes through to another gRPC service, so it has no JSON.
    """

    service: str
    version: str
    effects: Effects
    input_json: bytes
    user: str | None
    caller: str | None
    run_id: str
    fallbacks: tuple[str, ...]
    is_streaming: bool
    is_trial: bool
    is_opaque: bool

    @property
    def input(self) -> dict[str, Any]:
        fields: dict[str, Any] = from_json(self.input_json)
        return fields


class Proceed(Protocol):
    async def __call__(self, input: dict[str, Any] | None = None, /) -> Response:
        """Send the call on, once, with its own input or another. Raises its `MeshError`."""


# It returns what `proceed` did, or an output of its own, as a dict or as JSON.
Wrapper = Callable[[Call, Proceed], Awaitable[Response | dict[str, Any] | bytes]]


class Hooks(Protocol):
    """What a plugin can do as it starts. All of it is undone when it stops or is reloaded."""

    def wrap_calls(self, wrapper: Wrapper) -> None:
        """A wrapper refuses a call by raising `SkillError`. So does any other failure of it."""

    def on_event(self, listener: Callable[[MeshEvent], Awaitable[None]]) -> None:
        """A listener that fails is logged, and gets the next event."""

    def offer_addresses(self, addresses: Iterable[str]) -> None:
        """Instances for the router to use, in place of those offered before. At any time."""

    def change_route(self, name: str, **keys: Any) -> None:
        """Keys of a route, over the configuration's and in place of earlier ones. At any time."""

    def run(self, job: Coroutine[Any, Any, object]) -> None:
        """Run a job in the background. Its failure is logged."""

    async def enter(
        self, resource: AbstractAsyncContextManager[T] | AbstractContextManager[T]
    ) -> T:
        """Hold a file, a client or a server, until the plugin's last wrapped call has ended."""

    def plugin(self, name: str) -> "Plugin":
        """One that it `requires`."""


class Plugin:
    """Subclass it. Its code runs on the router's event loop, so it must not block."""

    skillway: ClassVar[str] = ""
    """The versions of Skillway that it works with, such as ">=0.1,<0.2"."""
    requires: ClassVar[Sequence[str]] = ()
    """The plugins that start before it, and wrap calls outside it."""

    class Settings(BaseModel):
        """Declare your own, to be checked against the plugin's `settings` in `skillway.yaml`."""

    def __init__(self, settings: Any) -> None:
        self.settings = settings

    async def start(self, hooks: Hooks) -> None:
        """Before the router is ready. If it raises, the router does not start."""

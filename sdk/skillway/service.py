"""The `@skill` and `@agent` decorators, and the `Service` that they make."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import (
    TYPE_CHECKING,
    Any,
    Generic,
    ParamSpec,
    TypedDict,
    TypeVar,
    Unpack,
    overload,
)

from skillway.contract import DEFAULT_MAX_CONCURRENCY, Contract, Effects
from skillway.errors import SetupError
from skillway.hints import suggest

if TYPE_CHECKING:
    from pydantic import BaseModel

    from skillway.signature import Signature
    from skillway.typed.signature import RpcSignature

P = ParamSpec("P")
R = TypeVar("R")
Uses = Sequence[str] | Callable[[Any], Sequence[str]]
Step = TypeVar("Step", bound=Callable[..., Any])

DEFAULT_THREADS = 32


class ServiceOptions(TypedDict, total=False):
    name: str
    """By default, the function's."""
    version: str
    """By default, "0.1.0"."""
    tags: Sequence[str]
    effects: Effects
    """Those of its own code. By default SIDE_EFFECTS, so that a call is never repeated."""
    timeout: float | None
    """Seconds for one call. By default, the router's: 30 for a skill and 600 for an agent."""
    max_concurrency: int
    """Calls that one instance runs at once. By default 256, or 32 threads for a plain `def`."""
    settings: "type[BaseModel]"
    """The model of `ctx.settings`, which is checked before the service starts."""
    rpc: str
    """A protobuf method, as "package.Service/Method", whose messages it takes and returns."""


class Service(Generic[P, R]):
    """A function with a contract. Calling it calls the function, as if it were not decorated."""

    uses_from_settings: Callable[[Any], Sequence[str]] | None = None

    def __init__(
        self, function: Callable[P, R], options: ServiceOptions, uses: Uses | None
    ) -> None:
        functools.update_wrapper(self, function)
        self.function = function
        self.is_async = is_async(function)
        self.settings_model = options.get("settings")
        self.steps: dict[str, Callable[..., Any]] = {}
        if callable(uses):
            self.uses_from_settings, uses = uses, ()
        try:
            _check_options(options, uses)
            self.signature = _signature_of(function, rpc := options.get("rpc", ""))
            self.contract = Contract(
                name=options.get("name", function.__name__),
                version=options.get("version", "0.1.0"),
                description=self.signature.description,
                tags=tuple(options.get("tags", ())),
                is_agent=uses is not None,
                input_schema=self.signature.input_schema,
                output_schema=self.signature.output_schema,
                uses=tuple(uses or ()),
                effects=options.get("effects", Effects.SIDE_EFFECTS),
                timeout=options.get("timeout"),
                max_concurrency=options.get(
                    "max_concurrency", DEFAULT_MAX_CONCURRENCY if self.is_async else DEFAULT_THREADS
                ),
                rpc=rpc,
                descriptors=getattr(self.signature, "descriptors", b""),
            )
        except ValueError as error:
            raise SetupError(f"'{function.__name__}' cannot be a service: {error}.") from error

    def contract_as(self, name: str | None, settings: Any) -> Contract:
        """Its contract when it is served under a name, with checked settings."""
        uses = self.uses_from_settings(settings) if self.uses_from_settings else self.contract.uses
        try:
            return replace(self.contract, name=name or self.contract.name, uses=tuple(uses))
        except ValueError as error:
            raise SetupError(f"'{name or self.contract.name}' cannot start: {error}.") from None

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def __reduce__(self) -> str:
        return self.function.__qualname__  # Pickled by name, as the function would be.

    def on_start(self, step: Step) -> Step:
        """Run `step` before the service is ready. What it returns becomes `ctx.state`."""
        return self._add_step("on_start", step, {"settings"})

    def on_stop(self, step: Step) -> Step:
        """Run `step` after the last call has ended."""
        return self._add_step("on_stop", step, {"settings", "state"})

    def health_check(self, step: Step) -> Step:
        """Run `step` every second. While it raises or returns False, the instance gets no calls."""
        return self._add_step("health_check", step, {"settings", "state"})

    def _add_step(self, kind: str, step: Step, offered: set[str]) -> Step:
        if kind in self.steps:
            raise SetupError(f"'{self.contract.name}' has two {kind} steps. Merge them into one.")
        if unknown := sorted(inspect.signature(step).parameters.keys() - offered):
            raise SetupError(
                f"The {kind} step of '{self.contract.name}' asks for '{unknown[0]}'. "
                f"It can take {' and '.join(map(repr, sorted(offered)))}."
            )
        self.steps[kind] = step
        return step


def is_async(function: Callable[..., Any]) -> bool:
    return any(map(inspect.iscoroutinefunction, (function, inspect.unwrap(function))))


def _signature_of(function: Callable[..., Any], rpc: str) -> "Signature | RpcSignature":
    # Imported here, since clients start faster without either.
    if rpc:
        from skillway.typed.signature import RpcSignature

        return RpcSignature(function, rpc)
    from skillway.signature import Signature

    return Signature(function)


def _check_options(options: ServiceOptions, uses: Sequence[str] | None) -> None:
    if option := min(options.keys() - ServiceOptions.__annotations__.keys(), default=None):
        hint = suggest(option, ServiceOptions.__annotations__).rstrip(".")
        hint = "Only an @agent calls other services" if option == "uses" else hint
        raise ValueError(f"there is no option '{option}'. {hint}")
    for option, names in (("uses", uses), ("tags", options.get("tags"))):
        if isinstance(names, str) or not all(isinstance(name, str) for name in names or ()):
            raise ValueError(f'{option} must be a list of names, such as ["word_count"]')
    if not isinstance(options.get("version", ""), str):
        raise ValueError('version must be text, such as "1.0.0"')
    if not isinstance(options.get("rpc", ""), str):
        raise ValueError('rpc must be text, such as "package.Service/Method"')
    if not isinstance(options.get("timeout") or 0, int | float):
        raise ValueError("timeout must be a number of seconds")


@dataclass(frozen=True)
class Decorator:
    options: ServiceOptions
    uses: Uses | None

    def __call__(self, function: Callable[P, R]) -> Service[P, R]:
        return Service(function, self.options, self.uses)


@overload
def skill(function: Callable[P, R], /) -> Service[P, R]: ...
@overload
def skill(**options: Unpack[ServiceOptions]) -> Decorator: ...
def skill(
    function: Callable[P, R] | None = None, /, **options: Unpack[ServiceOptions]
) -> Service[P, R] | Decorator:
    """Make a function a skill: its parameters are the input, and it returns the output."""
    return Service(function, options, None) if function else Decorator(options, None)


def agent(*, uses: Uses = (), **options: Unpack[ServiceOptions]) -> Decorator:
    """Make a function an agent: a skill that may call the services that it `uses`.

    `uses` may be a function of its settings.
    """
    return Decorator(options, uses)

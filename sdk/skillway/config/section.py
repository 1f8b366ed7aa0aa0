"""What the sections of a configuration are made of."""

from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic_core import ErrorDetails

from skillway.contract import check_name, check_route_name
from skillway.hints import suggest
from skillway.wire import addresses

T = TypeVar("T")


def _check_address(address: str) -> str:
    addresses.split(address)
    return address


def _check_variable(name: str) -> str:
    if not name.isidentifier():
        raise ValueError("list the names of variables, such as [API_KEY], without their values")
    return name


def _not_a_switch(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("it must be a number")
    return value


Name = Annotated[str, AfterValidator(check_name)]
RouteName = Annotated[str, AfterValidator(check_route_name)]
Address = Annotated[str, AfterValidator(_check_address)]
Variable = Annotated[str, AfterValidator(_check_variable)]
NotASwitch = BeforeValidator(_not_a_switch)
Count = Annotated[int, Field(ge=0), NotASwitch]
Positive = Annotated[int, Field(ge=1), NotASwitch]
Port = Annotated[int, Field(ge=0, le=65535), NotASwitch]
OneOrMore = Annotated[list[T], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]


class UnknownKey(ValueError):
    def __init__(self, key: str, known: list[str]) -> None:
        super().__init__(f"there is no such key. {suggest(key, known)}")
        self.key = key


class Section(BaseModel):
    model_config = ConfigDict(frozen=True)
    null_is_a_value: ClassVar[frozenset[str]] = frozenset()  # For these keys.

    @model_validator(mode="before")
    @classmethod
    def _known_keys_only(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return {} if values is None else values
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in values:
            if key not in known:
                raise UnknownKey(key, known)
        # A key with nothing after it, such as `routes:` above commented lines, is a key unset.
        return {k: v for k, v in values.items() if v is not None or k in cls.null_is_a_value}


def fault_of(error: ErrorDetails) -> tuple[tuple[str | int, ...], str]:
    """The keys that lead to what a section refused, and why it did."""
    path = tuple(step for step in error["loc"] if step != "[key]")
    cause = error.get("ctx", {}).get("error")
    if isinstance(cause, UnknownKey):
        path = (*path, cause.key)
    if error["type"] in ("model_type", "dict_type"):
        cause = (
            "expected keys and values here; check the indentation and the space after each colon"
        )
    return path, str(cause or error["msg"])

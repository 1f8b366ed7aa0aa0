"""From a function to its contract, and from JSON to its arguments and back."""

import dataclasses
import datetime
import enum
import functools
import gc
import json
import pickle
from typing import Annotated, Any, Literal

import pytest
from pydantic import BaseModel, Field, create_model, field_validator

from skillway import (
    Context,
    Contract,
    Effects,
    SetupError,
    SkillError,
    agent,
    collector,
    skill,
    testing,
)
from skillway.schema import Mismatch, Schema
from support.stage import failure


class Address(BaseModel):
    """Where something goes.

    Attributes:
        city: The town's name.
    """

    city: str
    post_code: str = Field("", alias="postCode")

    @field_validator("city")
    @classmethod
    def known(cls, city):
        if city == "Atlantis":
            raise ValueError("no post goes there")
        return city


class Speed(enum.Enum):
    SLOW = "slow"
    FAST = "fast"


@dataclasses.dataclass
class Point:
    x: int


@skill(version="1.3", tags=["post"], timeout=2.5, effects=Effects.IDEMPOTENT)
def ship(
    to: Address | None,
    on: datetime.date = datetime.date(2030, 1, 1),
    speed: Speed = Speed.SLOW,
    json: Annotated[int, Field(ge=1)] = 1,
    weight: float = Field(2.0, gt=0),
) -> str:
    """Send a parcel.

    It goes by road.

    Args:
        to: The recipient.

    Returns:
        What was booked.
    """
    return f"{to and to.city} {on.year} {speed.name} {json} {weight}"


def test_the_contract_comes_from_the_function():
    contract = ship.contract

    assert (contract.name, contract.version, contract.timeout) == ("ship", "1.3.0", 2.5)
    assert contract.description == "Send a parcel.\n\nIt goes by road."
    assert contract.input_schema["required"] == ["to"]
    assert contract.input_schema["properties"]["to"]["description"] == "The recipient."
    city = contract.input_schema["$defs"]["Address"]["properties"]["city"]
    assert city["description"] == "The town's name."
    assert contract.output_schema["properties"]["result"]["description"] == "What was booked."
    assert Contract.from_proto(contract.to_proto()) == contract


def test_by_default_a_service_is_never_repeated():
    assert skill(lambda: None, name="bare").contract.effects is Effects.SIDE_EFFECTS


def test_a_decorated_function_stays_a_function():
    assert ship(None, weight=1) == "None 2030 SLOW 1 1"
    assert ship.__name__ == "ship"
    assert ship.__doc__.startswith("Send")


def test_arguments_arrive_as_their_types_with_their_defaults():
    outcome = testing.run(ship, {"to": {"city": "Oslo"}, "on": "2031-05-06", "speed": "fast"})

    assert outcome.output == {"result": "Oslo 2031 FAST 1 2.0"}


@pytest.mark.parametrize(
    ("input", "complaint"),
    [
        ({}, "field 'to' is required"),
        ({"ot": None}, "'ot'"),
        ({"to": 3}, "field 'to' must be of type object or null, not an integer"),
        ({"to": {}}, "field 'to.city' is required"),
        ({"to": {"city": 1}}, "field 'to.city' must be of type string, not an integer"),
        ({"to": {"city": "Atlantis"}}, "field 'to.city': Value error, no post goes there"),
        ({"to": None, "speed": "warp"}, """field 'speed' must be one of ["slow", "fast"]"""),
        ({"to": None, "json": "2"}, "field 'json' must be of type integer, not a string"),
        ({"to": None, "weight": 0}, "field 'weight' is wrong: the value is less than or equal to"),
        ({"to": None, "on": "soon"}, "field 'on': Input should be a valid date"),
    ],
)
def test_bad_input_names_the_field_and_what_was_expected(input, complaint):
    error = failure(testing.run, ship, input)

    assert error.reason == "INVALID_INPUT"
    assert complaint in error.message


def returning(hint, value):
    def function():
        return value

    function.__annotations__ = {} if hint is ... else {"return": hint}
    return skill(function)


@pytest.mark.parametrize(
    ("hint", "value", "output"),
    [
        (Address, Address(city="Oslo", postCode="1"), {"city": "Oslo", "postCode": "1"}),
        (Point, Point(1), {"x": 1}),
        (dict[str, int], {"a": 1}, {"a": 1}),
        (list[Point], [Point(1)], {"result": [{"x": 1}]}),
        (str, "{}", {"result": "{}"}),
        (None, None, {"result": None}),
        (Literal["a", 1], 1, {"result": 1}),
        (Point | None, Point(1), {"x": 1}),
        (Point | None, None, {"result": None}),
        (Any, 1.0, {"result": 1.0}),
        (..., Point(2), {"x": 2}),
        (..., [1], {"result": [1]}),
    ],
)
def test_an_object_is_returned_as_it_is_and_anything_else_as_result(hint, value, output):
    assert testing.run(returning(hint, value)).output == output


@pytest.mark.parametrize(
    ("hint", "value"),
    [
        (int, "many"),
        (Point, None),
        (..., object()),
        (dict, {"x": float("nan")}),
        (str, "\ud800"),
        (create_model("Ratio", x=float | None), {"x": float("inf")}),
    ],
)
def test_output_that_is_not_as_declared_is_the_services_failure(hint, value):
    assert failure(testing.run, returning(hint, value)).reason == "INVALID_OUTPUT"


class Opaque:
    pass


def takes_args(*words): ...
def takes_opaque(thing: Opaque): ...
def takes_unknown(thing: "Nowhere"): ...  # noqa: F821
def fine(ctx: Context): ...
def generates():
    yield 1


@pytest.mark.parametrize(
    ("decorator", "function", "complaint"),
    [
        (skill(), takes_args, "parameter '\\*words' has no name"),
        (skill(), takes_opaque, "has no JSON form.*Opaque"),
        (skill(), takes_unknown, "Nowhere"),
        (skill(), generates, "ctx.emit"),
        (skill(version="v1"), fine, "not a version"),
        (skill(version=1.0), fine, "version must be text"),
        (skill(name="two words"), fine, "not a service name"),
        (skill(timeout="5s"), fine, "timeout must be a number"),
        (skill(max_concurrency=0), fine, "max_concurrency must be 1 or more"),
        (skill(effects="read_only"), fine, "Effects.READ_ONLY"),
        (skill(verison="1"), fine, "Did you mean 'version'"),
        (skill(uses=["x"]), fine, "Only an @agent"),
        (agent(uses="word_count"), fine, "uses must be a list"),
    ],
)
def test_a_function_that_cannot_be_a_service_says_why(decorator, function, complaint):
    with pytest.raises(SetupError, match=complaint):
        decorator(function)


def test_a_skill_error_with_its_arguments_swapped_says_so():
    with pytest.raises(ValueError, match="the code first"):
        SkillError("There is no such user.", "NOT_FOUND")


def test_errors_survive_pickling():
    error = pickle.loads(pickle.dumps(failure(testing.run, ship, {})))
    own = pickle.loads(pickle.dumps(SkillError("NOT_FOUND", "gone")))

    assert (error.reason, own.reason, own.message) == ("INVALID_INPUT", "NOT_FOUND", "gone")


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int


class Dog(BaseModel):
    kind: Literal["dog"]
    barks: bool


@pytest.mark.parametrize(
    ("pet", "complaint"),
    [
        ({"kind": "dog"}, "field 'pet.barks' is required"),
        ({"kind": "dog", "barks": 1}, "field 'pet.barks' must be of type boolean"),
        ({"kind": "fish"}, """field 'pet.kind' must be one of ["cat", "dog"]"""),
    ],
)
def test_bad_input_for_a_union_is_explained_by_the_member_that_was_meant(pet, complaint):
    @skill
    def adopt(pet: Annotated[Cat | Dog, Field(discriminator="kind")]): ...

    assert complaint in failure(testing.run, adopt, {"pet": pet}).message


@pytest.mark.parametrize("pattern", [r"^\w+$", r"^[\w.-]+$", r"^\D+\d$"])
def test_a_pattern_means_to_the_router_what_it_means_to_python(pattern):
    @skill
    def name(text: Annotated[str, Field(pattern=pattern)]) -> str:
        return text

    assert testing.run(name, {"text": "中文é٣"}).output == {"result": "中文é٣"}
    assert failure(testing.run, name, {"text": "a 1!"}).reason == "INVALID_INPUT"


def test_an_error_of_the_authors_own_class_is_an_expected_failure():
    class OutOfStock(SkillError):
        def __init__(self, item):
            super().__init__("OUT_OF_STOCK", f"No {item}.")

    @skill
    def buy():
        raise OutOfStock("tea")

    error = failure(testing.run, buy)

    assert (error.reason, error.message) == ("OUT_OF_STOCK", "No tea.")


def test_an_async_function_may_be_wrapped_by_a_plain_decorator():
    async def inner() -> int:
        return 1

    wrapped = functools.wraps(inner)(lambda: inner())

    assert testing.run(skill(wrapped)).output == {"result": 1}


def test_a_large_payload_leaves_the_collector_as_it_was():
    large, schema = json.dumps({"rows": [[1]] * 100_000}).encode(), Schema({"required": ["other"]})

    with pytest.raises(Mismatch, match="'other' is required"):
        schema.check(large)
    assert gc.isenabled()
    with collector.paused():
        assert len(collector.load_json(large)["rows"]) == 100_000
        assert not gc.isenabled()

"""Tells an agent the contracts of the services that it uses."""

from collections.abc import Callable

from pydantic_core import from_json, to_json

from skillway.errors import InvalidInput
from skillway.schema import Mismatch, Schema
from skillway_router.routing.call import Call
from skillway_router.routing.mesh import Mesh

_NAMES = {"type": "array", "items": {"type": "string"}}
_QUESTION = Schema({"properties": {"names": _NAMES}, "required": ["names"]})


def answer(call: Call, mesh: Mesh, check_informed: Callable[[], None]) -> bytes:
    assert call.parent
    try:
        _QUESTION.check(call.request.payload)
    except Mismatch as mismatch:
        raise InvalidInput(f"The request for contracts is wrong: {mismatch}.") from None
    catalog, outlines = mesh.catalog, {}
    for name in dict.fromkeys(from_json(call.request.payload)["names"]):
        call.parent.version.contract.check_uses(name)
        # A service that has never been up is what its fallbacks make it.
        known = (
            each for each in (name, *mesh.config.route(name).fallback) if each in catalog.services
        )
        if stand_in := next(known, None):
            version = catalog.acting_stable(stand_in)
            outlines[name] = version.contract.outline() | {
                "name": name,
                "effects": catalog.effects(version),
            }
        else:
            check_informed()
    return to_json(outlines)

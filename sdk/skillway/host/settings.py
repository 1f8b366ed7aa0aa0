"""Checks a service's settings against its model."""

from collections.abc import Mapping
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from skillway import secrets
from skillway.errors import SetupError
from skillway.hints import field_path, suggest
from skillway.service import Service


def explain(error: ValidationError, noun: str) -> str:
    """Pydantic's complaints, without the values, which may be secret."""
    complaints = [
        f"{noun} '{field_path(each['loc'])}': {each['msg']}" if each["loc"] else each["msg"]
        for each in error.errors(include_input=False)[:5]
    ]
    return "; ".join(complaints)


def check_settings(service: Service[..., Any], values: Mapping[str, Any]) -> BaseModel | None:
    name, model = service.contract.name, service.settings_model
    if model is None:
        if values:
            raise SetupError(f"'{name}' takes no settings. Give its decorator a `settings` model.")
        return None
    return check_model(name, model, values)


def check_model(name: str, model: type[BaseModel], values: Mapping[str, Any]) -> BaseModel:
    aliases = (field.validation_alias for field in model.model_fields.values())
    known = {*model.model_fields, *(alias for alias in aliases if isinstance(alias, str))}
    # Pydantic ignores unknown keys, which would turn a typo into a silent default.
    if model.model_config.get("extra") != "allow" and (unknown := sorted(values.keys() - known)):
        raise SetupError(f"'{name}' has no setting '{unknown[0]}'. {suggest(unknown[0], known)}")
    try:
        settings = model(**values)
    except ValidationError as error:
        raise SetupError(f"'{name}' cannot start: {explain(error, 'setting')}.") from None
    secrets.remember(settings.model_dump())
    return settings


def secret_settings(service: Service[..., Any], values: Mapping[str, Any]) -> list[str]:
    """Those of `values` that the service's model declares to be secret."""

    def is_secret(hint: Any) -> bool:
        return hasattr(hint, "get_secret_value") or any(map(is_secret, get_args(hint)))

    fields = service.settings_model.model_fields if service.settings_model else {}
    return [
        key
        for name, field in fields.items()
        for key in values
        if key in (name, field.validation_alias) and is_secret(field.annotation)
    ]

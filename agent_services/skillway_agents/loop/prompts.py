"""Prompts are Jinja templates in a sandbox. What fills one is never itself read as a template."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from jinja2 import StrictUndefined, TemplateError, TemplateSyntaxError, meta, nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment
from pydantic_core import to_json

from skillway import SkillError
from skillway.hints import suggest


class _Sandbox(ImmutableSandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        """`order.items` is the input's field, where Jinja would give the dict's method."""
        if isinstance(obj, dict) and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)


def _as_text(value: Any) -> Any:
    if value is None:
        return ""
    return to_json(value).decode() if isinstance(value, dict | list | bool) else value


_SANDBOX = _Sandbox(undefined=StrictUndefined, finalize=_as_text, trim_blocks=True)
_SANDBOX.globals.clear()


class Prompt:
    """Raises `ValueError` for a template that is wrong."""

    def __init__(self, source: str) -> None:
        try:
            tree = _SANDBOX.parse(source)
            self.variables = meta.find_undeclared_variables(tree)
            self._template = _SANDBOX.from_string(tree)
        except TemplateSyntaxError as error:
            raise ValueError(
                f"line {error.lineno} of the template is wrong: {str(error.message).rstrip('.')}. "
                "To keep braces as text, put {% raw %} and {% endraw %} around them"
            ) from None
        if any(meta.find_referenced_templates(tree)) or tree.find(nodes.Include):
            raise ValueError("a template cannot bring in other files")
        for kind, known in ((nodes.Filter, _SANDBOX.filters), (nodes.Test, _SANDBOX.tests)):
            # Inside an `if`, Jinja would leave these to be found by a call.
            if unknown := [it.name for it in tree.find_all(kind) if it.name not in known]:
                raise ValueError(f"templates have no '{unknown[0]}'. {suggest(unknown[0], known)}")
        if hidden := [it.attr for it in tree.find_all(nodes.Getattr) if it.attr.startswith("__")]:
            raise ValueError(f"a template cannot reach '{hidden[0]}'")

    def check_variables(self, known: Collection[str]) -> None:
        if unknown := min(self.variables.difference(known), default=None):
            raise ValueError(
                f"the template uses '{unknown}', which is no input. {suggest(unknown, known)}"
            )

    def render(self, values: Mapping[str, Any]) -> str:
        try:
            return self._template.render(values)
        except (TemplateError, TypeError, ArithmeticError) as error:
            message = f"The prompt cannot be filled from this input: {error}."
            raise SkillError("INVALID_ARGUMENT", message) from None


def literal(text: str) -> str:
    """A template that gives exactly this text."""
    return re.sub(r"\{(?=[{%#])", '{{ "{" }}', text)

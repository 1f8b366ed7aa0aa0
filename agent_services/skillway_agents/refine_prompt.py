"""Turns a vague request into a structured prompt. A model fills the slots of a template."""

from typing import Annotated, Any

from pydantic import BaseModel, Field, field_validator

from skillway import Context, Effects, SkillError, agent
from skillway.config.section import Name
from skillway.contract import record_schema
from skillway.hints import quoted, suggest
from skillway_agents.loop import ModelLoop
from skillway_agents.loop.prompts import Prompt

TEMPLATES = {
    "general": "Goal: {{ goal }}\nContext: {{ context }}\nConstraints: {{ constraints }}\n"
    "Answer as: {{ format }}",
    "code": "Task: {{ task }}\nLanguage and setting: {{ environment }}\n"
    "Constraints: {{ constraints }}\nDone when: {{ acceptance }}",
    "writing": "Write: {{ piece }}\nFor: {{ audience }}\nTone: {{ tone }}\nLength: {{ length }}\n"
    "Cover: {{ points }}",
    "analysis": "Question: {{ question }}\nData: {{ data }}\nMethod: {{ method }}\n"
    "Report as: {{ format }}",
}
_OPEN = "(not stated)"
_CHOOSE = "Choose the template that suits the user's request. Do not answer it.\n{{ templates }}"
_FILL = (
    "Restate the user's request, in its own language, by filling the slots of this template. Do not"
    " answer it, and invent nothing: leave a slot empty if the request does not say. Under"
    " `questions`, ask for what is missing.\n\n{{ template }}"
)


class Settings(BaseModel):
    model: Name
    templates: dict[Name, str] = {}

    @field_validator("templates")
    @classmethod
    def _have_slots(cls, templates: dict[str, str]) -> dict[str, str]:
        for name, source in templates.items():
            if not Prompt(source).variables:
                raise ValueError(f"'{name}' has no slot, such as {{{{ goal }}}}")
        return templates


class Refined(BaseModel):
    """A request, restated.

    Attributes:
        template: The one that was filled.
        questions: What the request leaves open.
    """

    prompt: str
    template: str
    questions: list[str]


@agent(
    version="1.0.0",
    uses=lambda settings: [settings.model],
    effects=Effects.READ_ONLY,
    tags=["text"],
    settings=Settings,
)
async def refine_prompt(
    ctx: Context, request: Annotated[str, Field(max_length=20_000)], template: str = ""
) -> Refined:
    """Turn a vague request into a structured prompt, and ask for what it leaves open.

    Args:
        request: As someone put it.
        template: `general`, `code`, `writing`, `analysis` or one of yours. By default, the best.
    """
    templates = TEMPLATES | ctx.settings.templates

    async def ask(instructions: str, values: dict[str, object], **fields: object) -> dict[str, Any]:
        loop = ModelLoop(
            model=ctx.settings.model, system_prompt=instructions, output=record_schema(**fields)
        )
        return (await loop.run(ctx, request, values=values, quietly=True)).output

    if not template:
        choice = await ask(_CHOOSE, {"templates": templates}, template={"enum": list(templates)})
        template = choice["template"]
    if template not in templates:
        message = f"There is no template {quoted(template)}. {suggest(template, templates)}"
        raise SkillError("INVALID_ARGUMENT", message)
    prompt, text = Prompt(templates[template]), {"type": "string"}
    slots = record_schema(**dict.fromkeys(sorted(prompt.variables), text))
    questions = {"type": "array", "items": text, "maxItems": 5}
    filled = await ask(_FILL, {"template": templates[template]}, slots=slots, questions=questions)
    values = {name: filled["slots"][name].strip() or _OPEN for name in prompt.variables}
    return Refined(prompt=prompt.render(values), template=template, questions=filled["questions"])

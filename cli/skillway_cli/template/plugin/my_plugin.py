from pydantic import BaseModel

from skillway import SkillError
from skillway.plugins import Call, Hooks, Plugin, Proceed, Response


class SizeLimit(Plugin):
    """Refuses large inputs."""

    skillway = ">=0.1,<0.2"

    class Settings(BaseModel):
        max_bytes: int = 100_000

    async def start(self, hooks: Hooks) -> None:
        hooks.wrap_calls(self.check)

    async def check(self, call: Call, proceed: Proceed) -> Response:
        if len(call.input_json) > self.settings.max_bytes:
            raise SkillError("TOO_LARGE", f"Send at most {self.settings.max_bytes} bytes.")
        return await proceed()

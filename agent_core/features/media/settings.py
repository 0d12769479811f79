"""Settings. Light enough to import before the agent stack."""

from dataclasses import dataclass

from agent_core.llm.spec import ModelSpec


@dataclass(frozen=True)
class MediaSettings:
    image: ModelSpec | None = None
    video: ModelSpec | None = None

    @property
    def absent_tools(self) -> list[str]:
        return ["generate_image"] * (not self.image) + ["generate_video"] * (not self.video)

"""The settings of the models that generate images and video."""

from typing import Self

from agent_core.llm.servers import endpoint_variables, read_endpoint
from agent_core.llm.spec import ModelSpec
from agent_core.settings import Section, SettingsSources, Value


class MediaSettings(Section):
    """The agent can generate images or video once a model for that is set."""

    heading = "Images and video"
    other_variables = endpoint_variables(
        IMAGE="[image generation](../guides/built-in-skills.md)", VIDEO="video generation"
    )

    image: ModelSpec | None = None
    video: ModelSpec | None = None

    @classmethod
    def read(cls, section: Value, sources: SettingsSources) -> Self:
        image = read_endpoint(sources, "IMAGE", "/images/generations")
        return cls.build({}, sources, image=image, video=read_endpoint(sources, "VIDEO", "/videos"))

    @property
    def absent_tools(self) -> list[str]:
        return ["generate_image"] * (not self.image) + ["generate_video"] * (not self.video)

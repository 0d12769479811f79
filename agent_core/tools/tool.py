"""A tool is a class: its docstring tells the model what it does, and its fields are the arguments."""

import contextlib
import functools
import inspect
from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, SkipJsonSchema
from pydantic_core import core_schema

from agent_core.db.database import Transaction
from agent_core.policy.rules import ToolAction, format_arguments
from agent_core.tools.run_context import RunContext

_LEFT_OUT = ("title", "pattern", "minLength", "maxLength", "minItems", "maxItems")


class ToolError(Exception):
    """Something that the model can mend. The text goes to it."""


@dataclass(frozen=True)
class ToolResult:
    """The fields are those of the tool's `Message`."""

    text: str
    images: list[str] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)
    ends_run: bool = False
    failed: bool = False
    notices: dict[str, str] = field(default_factory=dict)


class Tool(BaseModel):
    name: ClassVar[str]
    read_only: ClassVar[bool] = False  # it changes nothing that outlasts the run
    repeatable: ClassVar[bool] = False  # running it twice does no more than running it once
    concurrent: ClassVar[bool] = False  # it may run beside its neighbours in a model turn
    lead_only: ClassVar[bool] = False  # it speaks to the user, or starts sub-agents

    description: SkipJsonSchema[str | None] = None  # the progress line

    @abstractmethod
    async def run(self, context: RunContext, position: int) -> ToolResult:
        """`position` tells this call from the others of its run, and is the same after a restart."""

    def check(self, context: RunContext) -> None:
        """Raise ToolError for arguments that are wrong in a way that their types cannot show."""

    async def act(self, context: RunContext) -> ToolAction:
        """What the gate is to judge."""
        given = self.model_dump(exclude={"description"}, exclude_none=True)
        return ToolAction(self.name, format_arguments(given), self.read_only)

    def cut_off(self, tx: Transaction, context: RunContext) -> None:
        """A restart has left this call's outcome unknown, and the model is told so in this transaction."""

    def turn(self, context: RunContext, position: int) -> contextlib.AbstractAsyncContextManager[None]:
        """Held during the call, for a tool of which only so many may run at once."""
        return contextlib.nullcontext()

    @classmethod
    def parameters_schema(cls) -> dict[str, Any]:
        return _parameters(cls)

    @classmethod
    def schema_for_call(cls, context: RunContext, arguments: str) -> dict[str, Any]:
        """Return the schema by which one call's arguments are read."""
        return cls.parameters_schema()

    @classmethod
    def function_schema(cls) -> dict[str, Any]:
        parameters = cls.model_json_schema(schema_generator=_LeanSchema)
        del parameters["description"]
        summary = " ".join((inspect.getdoc(cls) or "").split())
        return {
            "type": "function",
            "function": {"name": cls.name, "description": summary, "parameters": parameters},
        }


@functools.lru_cache(maxsize=256)
def _parameters(tool: type[Tool]) -> dict[str, Any]:
    parameters: dict[str, Any] = tool.function_schema()["function"].get("parameters", {})
    return parameters


class _LeanSchema(GenerateJsonSchema):
    """No titles, defaults, bounds, null unions or references: they cost tokens, and some servers balk.

    The bounds are still checked, and a call that breaks one is told so.
    """

    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def generate(self, schema: core_schema.CoreSchema, mode: Any = "validation") -> JsonSchemaValue:
        whole = super().generate(schema, mode)
        definitions = whole.pop("$defs", {})

        def inline(node: Any) -> Any:
            if not isinstance(node, dict):
                return node
            if "$ref" in node:
                return inline(definitions[node["$ref"].rpartition("/")[2]])
            return {
                key: inline(value)
                for key, value in node.items()
                if key not in _LEFT_OUT or isinstance(value, dict)
            }

        lean: JsonSchemaValue = inline(whole)
        return lean

"""The base of every settings model. It finds each field's value, and reports a wrong one in one line."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Generic, Protocol, Self, TypeVar, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails, PydanticUseDefault
from pydantic_core.core_schema import ValidationInfo, ValidatorFunctionWrapHandler

from agent_core.settings.values import MAX_NUMBER, Value, normal_key, whole_number_problem

T = TypeVar("T")


class SettingsSources(Protocol):
    """What a model may use while it reads its settings."""

    config: Value  # the whole of config.yaml
    deerflow: bool  # whether that file was written for DeerFlow
    mcp_servers: Value  # those in DeerFlow's own file
    home: Path  # the data folder
    cwd: Path
    models: Sequence[Any]  # a ModelSpec for each configured model
    platforms: Collection[str]
    warnings: list[str]

    def variable(self, name: str) -> Value: ...

    def config_as_typed(self) -> Value: ...

    def warn(self, value: Value, problem: str) -> None: ...

    def warn_of_other_keys(self, section: Value, known: Collection[str]) -> None: ...


def setting(default: Any, description: str, *, key: str | None = None, **options: Any) -> Any:
    """Declare a field that the operator sets. A default of `...` makes it required.

    The field's type must be one of `field_types`, or be annotated with a `reader`. Besides the options of
    pydantic's `Field`, such as `le` and `repr`, there are these:

    - `key`: its name in config.yaml, if that differs from the field's.
    - `variable`: the environment variable, which outranks config.yaml.
    - `problem`: the end of the error message, in place of the usual one.
    - `shown_default`: the default in words, for the manual.
    - `schema`: a JSON Schema or a type for editors, if the setting is not written like the field's type.
    """
    ours = {name: options.pop(name, None) for name in ("variable", "problem", "shown_default", "schema")}
    return Field(default, description=description, validation_alias=key, json_schema_extra=ours, **options)


def setting_option(field: FieldInfo, name: str) -> Any:
    """Return one of the options that `setting` adds to those of pydantic, or None."""
    return field.json_schema_extra.get(name) if isinstance(field.json_schema_extra, dict) else None


def reader(read: Callable[[Value, SettingsSources], object]) -> BeforeValidator:
    """Make the validator that converts a written value for its field. Values from code pass unchanged.

    If `read` returns empty text, the field gets its default.
    """

    def convert(item: object, info: ValidationInfo[SettingsSources]) -> object:
        if not isinstance(item, Value):
            return item
        if (converted := read(item, info.context)) == "":  # such as NAME="" from `docker run --env-file`
            raise PydanticUseDefault
        return converted

    return BeforeValidator(convert)


class Section(BaseModel):
    """A group of settings. A field without `setting` is one that the model's own `read` computes."""

    model_config = ConfigDict(frozen=True, defer_build=True, validate_by_name=True, loc_by_alias=False)

    heading: ClassVar[str] = ""  # in the manual, where the docstring follows it
    config_key: ClassVar[str] = ""  # empty if its settings are at the top of config.yaml
    # Whether an unknown key stops the start. Otherwise it is a warning.
    refuses_other_keys: ClassVar[bool] = False
    # For the manual: variables that `read` asks for itself, each with its default and its description.
    other_variables: ClassVar[Mapping[str, tuple[str, str]]] = {}

    @classmethod
    def setting_keys(cls) -> dict[str, str]:
        """Return the key in config.yaml of each setting, by the name of its field."""
        fields = cls.model_fields.items()
        return {name: str(field.validation_alias or name) for name, field in fields if field.description}

    @classmethod
    def top_keys(cls) -> list[str]:
        """Return the keys at the top of config.yaml that belong to this model."""
        return [cls.config_key] if cls.config_key else list(map(normal_key, cls.setting_keys().values()))

    @classmethod
    def load(cls, sources: SettingsSources) -> Self:
        """Read this model from its place in config.yaml and from its variables."""
        return cls.read(sources.config[cls.config_key] if cls.config_key else sources.config, sources)

    @classmethod
    def read(cls, section: Value, sources: SettingsSources) -> Self:
        """Read the model from `section`. Override this where one setting depends on another."""
        return cls.build(cls.gather(section, sources), sources)

    @classmethod
    def gather(cls, section: Value, sources: SettingsSources) -> dict[str, Value]:
        """Find the written value of each setting, by the name of its field, and report unknown keys."""
        keys = cls.setting_keys()
        if cls.refuses_other_keys:
            section.refuse_other_keys(keys.values())
        elif section.name:  # the top of the file is shared by several models
            sources.warn_of_other_keys(section, keys.values())
        values = {name: section[key] for name, key in keys.items()}
        for name in keys:
            if variable := setting_option(cls.model_fields[name], "variable"):
                values[name] = sources.variable(variable) or values[name]
        return values

    @classmethod
    def build(cls, values: Mapping[str, Value], sources: SettingsSources, /, **computed: Any) -> Self:
        """Validate the values that are set or required. `computed` adds fields, or replaces values."""
        written = {
            name: value
            for name, value in values.items()
            if name not in computed and (value or cls.model_fields[name].is_required())
        }
        if not written:  # this saves the time that pydantic takes to compile a model
            return cls.model_construct(**computed)
        try:
            return cls.model_validate(written | computed, context=sources)
        except ValidationError as error:
            details = error.errors()[0]
            name = str(details["loc"][0]) if details["loc"] else next(iter(written))
            raise values[name].error(_problem(cls.model_fields[name], details)) from None

    @model_validator(mode="wrap")
    @classmethod
    def _read_nested(cls, item: object, validate: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
        return cls.read(item, info.context) if isinstance(item, Value) else validate(item)  # type: ignore[arg-type]


class NamedEntries(Section, Mapping[str, T], Generic[T]):
    """A section whose keys are names that the operator chooses. It can be used as a mapping."""

    entries: dict[str, T]

    def __getitem__(self, name: str) -> T:
        return self.entries[name]

    def __iter__(self) -> Iterator[str]:  # type: ignore[override]
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)


def _problem(field: FieldInfo, details: ErrorDetails) -> str:
    """Say what is wrong and how to fix it, without the value, which may be a secret."""
    kind = details["type"]
    if problem := setting_option(field, "problem"):
        return str(problem)
    if kind == "literal_error":
        return f"must be one of: {', '.join(get_args(field.annotation))}"
    if kind == "less_than_equal":
        return f"may be {details['ctx']['le']} at most"
    if kind == "greater_than_equal":
        minimum = max((getattr(rule, "ge", 0) for rule in field.metadata), default=0)
        maximum = min((getattr(rule, "le", MAX_NUMBER) for rule in field.metadata), default=MAX_NUMBER)
        return whole_number_problem(field.default if type(field.default) is int else 1, minimum, maximum)
    # The text of a ValueError can quote the value.
    return f"is not valid. {field.description if kind == 'value_error' else details['msg']}".rstrip(".")

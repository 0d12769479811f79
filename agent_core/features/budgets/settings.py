"""The settings of budgets: how much may be spent on model calls, in tokens or in money."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal, Self, get_args

from agent_core.llm.model_facts import look_up
from agent_core.llm.spec import ModelSpec
from agent_core.runs.usage import TOKENS
from agent_core.settings import Section, SettingsSources, Value, setting

MAX_AMOUNT = 10**15

Scope = Literal["run", "person_per_day", "chat_per_day"]

_NUMBER = re.compile(
    r"((?:[1-9][0-9]{0,2}(?:[,_ ][0-9]{3})+|[0-9]*)(?:\.[0-9]+)?(?<=[0-9])(?:e[-+]?[0-9]{1,2})?) ?([kmb]?)"
)
_MULTIPLES = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9}
_SCHEMA = {
    "type": "object",
    "propertyNames": {"enum": ["tokens", "cost"]},
    "additionalProperties": {"type": ["number", "string"]},
    "minProperties": 1,
    "maxProperties": 1,
}


@dataclass(frozen=True)
class Budget:
    scope: Scope
    amount: float
    unit: str = TOKENS  # or the currency in which every model is priced


class Budgets(Section):
    """A budget limits the tokens or the money that model calls may use."""

    heading = "Budgets"
    config_key = "budgets"
    refuses_other_keys = True  # a misspelt key could cost money

    run: Budget | None = setting(
        None, "The [budget](../guides/budgets.md) of one run: `{tokens: 2M}` or `{cost: 5}`", schema=_SCHEMA
    )
    person_per_day: Budget | None = setting(None, "The budget of each person for a day", schema=_SCHEMA)
    chat_per_day: Budget | None = setting(None, "The budget of each chat for a day", schema=_SCHEMA)

    @classmethod
    def read(cls, section: Value, sources: SettingsSources) -> Self:
        values = cls.gather(section, sources)
        scopes = [
            scope for scope in get_args(Scope) if scope in section.section()
        ]  # an empty one is an error
        return cls.build({}, sources, **{s: _read_budget(s, values[s], sources.models) for s in scopes})

    @property
    def each(self) -> tuple[Budget, ...]:
        """The budgets that are set."""
        return tuple(filter(None, (self.run, self.person_per_day, self.chat_per_day)))


def _read_budget(scope: Scope, entry: Value, models: Sequence[ModelSpec]) -> Budget:
    keys = list(entry.section()) if isinstance(entry.written, dict) else []
    if any(key.isdigit() for key in keys):  # YAML has split {tokens: 2,000,000} at its commas
        raise entry.error('has a number with commas between braces. Put it in quotes: "2,000,000"')
    if keys == ["tokens"]:
        return Budget(scope, _tokens(entry["tokens"]))
    if keys != ["cost"]:
        raise entry.error("must have either tokens or cost, and no other key, such as {tokens: 2M}")
    currency = _currency(entry["cost"], models)
    text = _text(entry["cost"]).removesuffix(currency.lower()).removeprefix("$" * (currency == "USD"))
    if not (amount := _number(text)):
        raise entry["cost"].error(f"must be an amount of {currency} above 0, such as 5 or 0.25")
    return Budget(scope, float(amount), currency)


def _tokens(value: Value) -> int:
    text = _text(value).removesuffix(TOKENS)
    amount = _number(text)
    if not amount or amount % 1 or re.fullmatch(r"[0-9]{1,3}\.0+", text):  # 500.000 may mean half a million
        raise value.error("must be a whole number above 0, such as 2000000, 2_000_000 or 2M")
    return int(amount)


def _text(value: Value) -> str:
    return str(value.raw) if isinstance(value.raw, float) else value.text().lower()


def _number(text: str) -> Decimal | None:
    if not (match := _NUMBER.fullmatch(text.strip())):
        return None
    amount = Decimal(re.sub("[,_ ]", "", match[1])) * _MULTIPLES[match[2]]
    return amount if amount <= MAX_AMOUNT else None


def _currency(value: Value, models: Sequence[ModelSpec]) -> str:
    """Return the one currency of all the models, since /model or a fallback can choose any of them."""
    prices = {model.name: model.pricing for model in models}
    unpriced = [model for model in models if not model.pricing]
    for model, facts in zip(unpriced, look_up(unpriced), strict=True):
        if not (facts and facts.pricing):
            raise value.error(
                f"cannot be kept, as the price of the model {model.name} is unknown. "
                "Give it `pricing` under `models`, with zeros if it is free, or set the budget in tokens"
            )
        prices[model.name] = facts.pricing
    currencies = sorted({price.currency for price in prices.values() if price})
    if len(currencies) > 1:
        raise value.error(
            f"cannot be kept, as the models are priced in {' and '.join(currencies)}. "
            "Price them all in one currency, or set the budget in tokens"
        )
    return currencies[0] if currencies else "USD"

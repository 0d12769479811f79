"""The section `budgets`. A slip here could cost money, so none is passed over."""

import re
from collections.abc import Sequence
from decimal import Decimal
from typing import get_args

from agent_core.features.budgets.settings import Budget, Budgets, Scope
from agent_core.llm.model_facts import look_up
from agent_core.llm.spec import ModelSpec
from agent_core.runs.usage import TOKENS
from bot.settings.policy import refuse_other_keys
from bot.settings.sources import Sources
from bot.settings.values import Value

KEYS = ("budgets",)  # of config.yaml

LARGEST = 10**15

_NUMBER = re.compile(
    r"((?:[1-9][0-9]{0,2}(?:[,_ ][0-9]{3})+|[0-9]*)(?:\.[0-9]+)?(?<=[0-9])(?:e[-+]?[0-9]{1,2})?) ?([kmb]?)"
)
_MULTIPLES = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9}


def read(sources: Sources, models: Sequence[ModelSpec]) -> Budgets:
    section, scopes = sources.config["budgets"], get_args(Scope)
    refuse_other_keys(section, scopes)
    return Budgets(tuple(_budget(s, section[s], models) for s in scopes if s in section.section()))


def _budget(scope: Scope, entry: Value, models: Sequence[ModelSpec]) -> Budget:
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
    return amount if amount <= LARGEST else None


def _currency(value: Value, models: Sequence[ModelSpec]) -> str:
    """Any model may be chosen with /model, or stand in for another."""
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

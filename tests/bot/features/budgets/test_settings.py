"""Budgets as people write them."""

import pytest

from agent_core.features.budgets.settings import Budget, Budgets
from bot.app.settings import load_settings
from bot.settings import SettingsError


@pytest.fixture
def read(tmp_path):
    def read(budgets, *currencies):
        prices = [
            f"{{input_per_million: 1, output_per_million: 2, currency: {c}}}" * bool(c) for c in currencies
        ]
        models = [
            f"{{name: m{n}, model: m, base_url: 'http://127.0.0.1:9/v1', pricing: {price}}}"
            for n, price in enumerate(prices)
        ]
        (tmp_path / "config.yaml").write_text(f"models: [{', '.join(models)}]\nbudgets: {budgets}\n")
        return load_settings({"HOME": str(tmp_path)}, tmp_path).sections[Budgets].each

    return read


@pytest.mark.parametrize(
    "written", ["2000000", "2_000_000", '"2,000,000"', "2 000 000", "2e6", "2.0e+6", "2M", "2000k", "0.002 B"]
)
def test_two_million_tokens(read, written):
    assert read(f"{{Person-Per-Day: {{tokens: {written}}}}}") == (Budget("person_per_day", 2_000_000),)


@pytest.mark.parametrize("written", ["2.5", "$2.50", "2.5 usd"])
def test_an_amount_of_money(read, written):
    assert read(f"{{run: {{cost: {written}}}}}", "USD", "usd") == (Budget("run", 2.5, "USD"),)


@pytest.mark.parametrize(
    ("budgets", "currencies", "problem"),
    [
        *[
            (f"{{run: {{tokens: {bad}}}}}", [], "budgets.run.tokens")
            for bad in ("0", "-5", "1.5", "500.000", '"1,5"', "lots", ".inf", "1e99", "true", "", "[1]")
        ],
        ("{run: {tokens: 2,500,000}}", [], "Put it in quotes"),
        ("{run: 5}", [], "either tokens or cost"),
        ("{run: }", [], "either tokens or cost"),
        ("{run: {tokens: 5, cost: 5}}", [], "either tokens or cost"),
        ("{run: {token: 5}}", [], "no other key"),
        ("{person_per_week: {tokens: 5}}", [], "Check the spelling"),
        ("{run: {cost: 5}}", ["USD", ""], "price of the model m1 is unknown"),
        ("{run: {cost: 5}}", ["USD", "CNY"], "priced in CNY and USD"),
        ("{run: {cost: $5}}", ["CNY"], "amount of CNY"),
    ],
)
def test_a_slip_stops_the_start(read, budgets, currencies, problem):
    with pytest.raises(SettingsError, match=problem):
        read(budgets, *currencies)

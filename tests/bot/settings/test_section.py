"""A new settings model gets its sources, its checks and its messages from its declaration alone."""

import subprocess
import sys
from typing import Annotated

import pytest

from agent_core.settings import Section, SettingsError, reader, setting
from agent_core.settings.field_types import Count, Switch, Text
from bot.settings.sources import Sources


class Pager(Section):
    config_key = "pager"

    retries: Count = setting(3, "Maximum retries", variable="PAGER_RETRIES", le=9)
    loud: Switch = setting(True, "Whether it rings")
    team: Text = setting("ops", "Who is paged", key="team_name", max_length=5)
    volume: Annotated[float, reader(lambda value, _: float(value.text()))] = setting(1.0, "From 0 to 1")


@pytest.fixture
def load(tmp_path):
    def load(text, **variables):
        (tmp_path / "config.yaml").write_text(text)
        return Pager.load(Sources({"CHITAL_HOME": str(tmp_path), **variables}, tmp_path))

    return load


def test_a_variable_outranks_the_file_and_an_empty_value_is_the_default(load):
    assert load("") == load("pager: {loud: $E, team_name: $E}", E='""') == Pager()
    found = load("Pager: {retries: 1, Loud: 'No', team-name: $T}", PAGER_RETRIES="５", T="db")
    assert found == Pager(retries=5, loud=False, team="db")


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("retries: hush", "must be a whole number from 1 to 9, such as 3."),
        ("retries: 10", "may be 9 at most."),
        ("team_name: hush-hush", "at most 5"),
        ("volume: hush", "is not valid. From 0 to 1."),
    ],
)
def test_an_error_names_the_key_and_the_file_but_not_the_value(load, tmp_path, line, problem):
    with pytest.raises(SettingsError, match=problem) as raised:
        load(f"pager: {{{line}}}")
    assert str(raised.value).startswith(f"pager.{line.partition(':')[0]} in {tmp_path}/config.yaml ")
    assert "hush" not in str(raised.value)


def test_loading_imports_no_library_that_reads_the_proxy_variables(tmp_path):
    code = (
        "import sys; from bot.app.settings import load_settings; load_settings({'CHITAL_HOME': '.'});"
        "sys.exit(' '.join({'aiohttp', 'httpx', 'httpx2'} & set(sys.modules)) or 0)"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)

"""Rules of the layout that import-linter cannot state."""

import re
from pathlib import Path

from agent_core.db import schema
from bot.app.features import FEATURES

ROOT = Path(__file__).parents[1]


def test_a_feature_of_the_bot_imports_only_its_own_half_of_the_core():
    files = list(ROOT.glob("bot/features/*/*.py"))
    foreign = {
        (file.parent.name, other)
        for file in files
        for other in re.findall(r"agent_core\.features(?:\.| import )(\w+)", file.read_text())
        if other != file.parent.name
    }
    assert files and not foreign


def test_every_table_is_shared_or_belongs_to_one_feature():
    modules = (schema.tables, schema.policy_tables, schema.gateway_tables)
    shared = {
        name for name, table in schema.metadata.tables.items() for m in modules if vars(m).get(name) is table
    }
    owned = [table.name for feature in FEATURES for table in feature.tables]
    assert sorted([*shared, *owned]) == sorted(schema.metadata.tables)

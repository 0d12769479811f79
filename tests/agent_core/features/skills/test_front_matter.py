import contextlib

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from agent_core.features.skills.front_matter import FrontMatter, SkillError, read_front_matter


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "SKILL.md").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_front_matter(tmp_path / "SKILL.md", "The Folder")

    return read


@pytest.mark.parametrize(
    ("lines", "name", "description"),
    [
        ("name: a\ndescription: >\n  One.\n\n  Two.", "a", "One. Two."),
        ("name: a\ndescription: |-\n  One.\n  Two.", "a", "One. Two."),
        ("description: One,\n  two.\nname: a", "a", "One, two."),
        ("description: One,\n\n  two.\nname: a", "a", "One, two."),
        ("description:\n  One,\n  two.\nname: a", "a", "One, two."),
        ('name: "a"\ndescription: "One\\nTwo\\u202e"', "a", "One Two"),
        ("name: a\ndescription: Use when: it's for #ops", "a", "Use when: it's for #ops"),
        (
            "name: 2048\nnull: x\n7: y\n~: z\nversion: 2024-13-45\nmetadata:\ndescription: 1.50",
            "2048",
            "1.50",
        ),
        ("Name: Weekly_Report v2\nDescription: 写周报", "weekly-report-v2", "写周报"),
        ("name: 周报\ndescription: x\nallowed-tools: [bash]\nrequired-secrets: KEY", "周报", "x"),
        ("name:\u00a0a\ndescription:\u3000x", "a", "x"),
        ("name: null\ndescription: x", "the-folder", "x"),
    ],
)
def test_odd_headers_load_whole(read, lines, name, description):
    text = f"---\n{lines}\n---\nBody\n---\n"
    assert read(text) == read("\ufeff\n" + text.replace("\n", "\r\n")) == FrontMatter(name, description)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ("---\nname: a\ndescription: [unclosed\n---\n", "not valid YAML.*line 3"),
        ("---\nname: a\ndescription:\n---\n", "`description:`"),
        ("---\n- a list\n---\n", "`description:`"),
        ("---\nname: ../up\ndescription: x\n---\n", "`name:`"),
        (f"---\nname: {'a' * 65}\ndescription: x\n---\n", "at most 64"),
        ("---\nname: a\ndescription: x\n", "two lines of ---"),
        ("---\nx: " + "{a: " * 1_500 + "\n---\n", "nested too deeply"),
        ("---\nx: " + "a" * 30_000 + "\n---\n", "Shorten"),
        ("---\nname: a\n---\n".encode("utf-16"), "Save it as UTF-8"),
        (" " * 2**21, "over 1,024 kB"),
    ],
    ids=range(10),
)
def test_a_broken_header_names_its_fault(read, content, reason):
    with pytest.raises(SkillError, match=reason):
        read(content)


@settings(derandomize=True, max_examples=100, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    st.lists(st.sampled_from([*"\n\n :#'\"[]{}&*!|>?-/.\\a文\0", "\nname: ", "\ndescription: "])).map("".join)
)
def test_any_header_is_read_safely_or_refused(read, lines):
    with contextlib.suppress(SkillError):
        header = read(f"---\ndescription: x\n{lines}\n---\n")
        assert header.name.replace("-", "").isalnum() and header.description.isprintable()

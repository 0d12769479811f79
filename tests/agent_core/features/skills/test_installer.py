import io
import os
import stat
import zipfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from agent_core.common.workspace import WorkspaceError
from agent_core.features.skills import installer, sources
from agent_core.features.skills.front_matter import SkillError
from agent_core.features.skills.installer import SkillInstaller
from agent_core.features.skills.library import SkillLibrary
from tests.agent_core.features.skills.samples import archive, put, skill_text

GOOD = {"demo/SKILL.md": skill_text("demo")}


def stage(home, data):
    with sources.from_archive(io.BytesIO(data), "demo.skill") as source:
        return SkillInstaller(home).stage(source)


def link():
    member = zipfile.ZipInfo("demo/link")
    member.external_attr = (stat.S_IFLNK | 0o777) << 16
    return member


@pytest.mark.parametrize("top", ["", "./", "demo/", "demo\\", "repo-main/skills/demo/"])
def test_an_archive_installs_readable_by_everybody(home, top):
    members = {
        "skill.md": skill_text("demo"),
        "scripts/运行.sh": "#!/bin/sh\n",
        "MZ.txt": "MZ",
        ".env": "KEY=1",
    }
    data = archive({top + name: content for name, content in members.items()} | {"__MACOSX/SKILL.md": ""})
    umask = os.umask(0o077)
    try:
        staged = stage(home, data)
        assert SkillLibrary(home).current().find("demo") is None
        assert (
            SkillInstaller(home).install(staged.ticket)
            == SkillInstaller(home).install(staged.ticket)
            == "demo"
        )
    finally:
        os.umask(umask)

    assert list(staged.files) == ["SKILL.md", "MZ.txt", "scripts/运行.sh"]
    modes = {path.name: path.stat().st_mode & 0o777 for path in (home.skills, *home.skills.rglob("*"))}
    assert modes == dict.fromkeys(["skills", "demo", "scripts", "运行.sh"], 0o755) | dict.fromkeys(
        ["SKILL.md", "MZ.txt"], 0o644
    )


REFUSED = {
    "up": (archive(GOOD | {"demo/../../out": ""}), "not allowed"),
    "absolute": (archive(GOOD | {"/demo/out": ""}), "not allowed"),
    "drive": (archive(GOOD | {"C:\\out": ""}), "not allowed"),
    "deep": (archive(GOOD | {"demo/" * 20 + "x": ""}), "folders deep"),
    "link": (archive(GOOD | {link(): "SKILL.md"}), "is a link"),
    "elf": (archive(GOOD | {"demo/a.txt": b"\x7fELF\2"}), "compiled program"),
    "exe": (archive(GOOD | {"demo/a.txt": b"MZ\x90\0"}), "compiled program"),
    "mach-o": (archive(GOOD | {"demo/a.txt": b"\xcf\xfa\xed\xfe"}), "compiled program"),
    "many": (archive(GOOD | {f"demo/{n}": "" for n in range(20)}), "files and folders"),
    "large": (archive(GOOD | {f"demo/{n}": "a" * 600_000 for n in range(2)}), "MB"),
    "bzip2": (archive(GOOD, zipfile.ZIP_BZIP2), "plain ZIP"),
    "twice": (archive(GOOD | {"demo/./SKILL.md": ""}), "twice"),
    "file and folder": (archive(GOOD | {"demo/a": "", "demo/a/b": ""}), "Cannot copy"),
    "two skills": (archive(GOOD | {"other/SKILL.md": ""}), "several skills"),
    "no skill": (archive({"README.md": ""}), "no SKILL.md"),
    "no header": (archive({"SKILL.md": "Hello"}), "must begin"),
    "cut short": (archive(GOOD)[:-30], "damaged"),
    "altered": (archive(GOOD, zipfile.ZIP_STORED).replace(b"steps", b"stops"), "damaged"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_bad_archive_is_refused_and_leaves_nothing(home, monkeypatch, case):
    monkeypatch.setattr(sources, "MAX_ENTRIES", 10)
    monkeypatch.setattr(sources, "MAX_SKILL_MB", 1)
    data, reason = REFUSED[case]
    with pytest.raises(SkillError, match=reason):
        stage(home, data)
    assert [path for path in home.root.rglob("*") if path.parent != home.root] == []


@settings(derandomize=True, max_examples=60, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.sampled_from(["..", ".", "/", "\\", "a", ":", "\n"]), min_size=1, max_size=8).map("".join))
def test_no_path_that_is_accepted_leads_out(path):
    try:
        with sources.from_archive(io.BytesIO(archive({path: "x"})), "demo.skill") as source:
            assert all(
                Path(os.path.normpath(Path("/top", *names))).parts[1:] == ("top", *names)
                for names in source.files
            )
    except SkillError as error:
        assert "not allowed" in str(error)


def test_links_in_folders_are_not_followed(home, tmp_path):
    workspace = home.workspace("one")
    folder = put(workspace.root / "workspace", "demo")
    (folder / "link").symlink_to(put(tmp_path, "outside"))
    with pytest.raises(SkillError, match="is a link"):
        SkillInstaller(home).stage(sources.from_folder(folder))
    for path in ("demo", "demo/link"):
        with pytest.raises(WorkspaceError, match="symbolic link"):
            SkillInstaller(home).stage(sources.from_workspace(workspace, path))
    assert list(home.staged_skills.iterdir()) == []


def test_a_replacement_that_is_cut_short_shows_no_mixture_and_can_be_finished(home, monkeypatch):
    old = put(home.skills, "team/old-folder", skill_text("demo", "Old."))
    (old / "stale.py").touch()
    staged, rename = stage(home, archive(GOOD)), Path.rename
    assert staged.replaces.description == "Old."
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Path, "rename", lambda path, to: 1 / 0 if to == old else rename(path, to))
        SkillInstaller(home).install(staged.ticket)
    assert SkillLibrary(home).current().find("demo") is None

    SkillInstaller(home).install(staged.ticket)
    skill = SkillLibrary(home).current().find("demo")
    assert (skill.description, [file.name for file in skill.folder.iterdir()]) == (
        "Does a thing.",
        ["SKILL.md"],
    )


def test_another_skills_folder_is_never_overwritten(home):
    put(home.skills, "demo/inner")
    with pytest.raises(SkillError, match="something else named demo"):
        stage(home, archive(GOOD))


def test_offers_are_limited_and_expire(home, monkeypatch):
    monkeypatch.setattr(installer, "MAX_STAGED_SKILLS", 1)
    first = stage(home, archive(GOOD))
    with pytest.raises(SkillError, match="await a decision"):
        stage(home, archive(GOOD))
    monkeypatch.setattr(installer, "MAX_STAGED_DAYS", -1)
    stage(home, archive(GOOD))
    assert SkillInstaller(home).install(first.ticket) is None

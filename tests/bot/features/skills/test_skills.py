"""Skills as people meet them: in the prompt, in chat and on the command line."""

import json

import pytest
from typer.testing import CliRunner

from agent_core.features.skills import library
from bot.cli import cli
from tests.agent_core.features.skills.samples import archive, put, skill_text
from tests.fakes.model import ToolCall
from tests.fakes.telegram_records import File
from tests.stage import ADMIN, ANA, GROUP, last_said, results, script

PACKED = archive({"stand-up/SKILL.md": skill_text("stand-up", "Runs the *daily*."), "stand-up/ask.py": ""})


def echo(request):
    return results(request)[-1]


def share_of_the_prompt(request):
    [guidance] = [part for part in request.text("system").split("\n\n") if "/mnt/skills" in part]
    return len(guidance) + len(json.dumps([t for t in request.tools if "skill" in t["function"]["name"]]))


@pytest.fixture(autouse=True)
def rescan_at_once(monkeypatch):
    monkeypatch.setattr(library, "RESCAN_SECONDS", 0)


@pytest.mark.usefixtures("needs_sandbox")
async def test_odd_skills_load_a_broken_one_is_named_and_a_new_one_runs(stage, caplog):
    custom = stage.home / "skills"
    put(custom, "long", skill_text("long", "|\n  First line.\n  Second line."))
    put(custom, "odd", skill_text("odd", more="null: 1\n42: x\nlicense:\n"))
    put(custom, "broken", "---\nname: broken\ndescription: [oops\n---\n")
    stage.model.respond = script("ok")
    await stage.start()
    await stage.ask(ANA, "hi")
    system = stage.model.requests[-1].text("system")
    assert "long: First line. Second line.\nodd: Does a thing." in system and "broken" not in system
    assert "The steps of" not in system
    assert "broken is skipped. The header of SKILL.md is not valid YAML" in await stage.ask(ANA, "/skills")

    (put(custom, "say-hello") / "hello.py").write_text("print('hello from', 6 * 7)")
    stage.model.respond = script(
        ToolCall("read_file", {"path": "/mnt/skills/custom/say-hello/SKILL.md"}),
        ToolCall("bash", {"command": "python /mnt/skills/custom/say-hello/hello.py"}),
        echo,
    )
    assert "hello from 42" in await stage.ask(ANA, "/say_hello to Ben")
    request = stage.model.requests[-1]
    assert "say-hello: Does a thing." in request.text("system")
    assert "The steps of say-hello" in results(request)[0]
    assert "to Ben" in last_said(request) and "/custom/say-hello/SKILL.md" in last_said(request)
    assert caplog.text.count("The skill broken is skipped. The header") == 1


async def test_the_prompt_stays_small_and_two_hundred_skills_are_searched(stage):
    stage.model.respond = script("ok")
    await stage.start(CHITAL_SANDBOX="none")
    await stage.ask(ANA, "hi")
    assert share_of_the_prompt(stage.model.requests[-1]) < 1_300
    assert "find_skill" not in json.dumps(stage.model.requests[-1].body)

    for number in range(199):
        put(stage.home / "skills", f"job-{number}", skill_text(f"job-{number}", "Looks after a system. " * 9))
    put(stage.home / "skills", "weekly", skill_text("weekly", "根据提交记录生成周报。"))
    stage.model.respond = script(ToolCall("find_skill", {"query": "写周报"}), echo)
    assert "/mnt/skills/custom/weekly/SKILL.md" in await stage.ask(ANA, "帮我写周报")
    assert share_of_the_prompt(stage.model.requests[-1]) < 2_500
    assert "Page 2 of 9" in await stage.ask(ANA, "/skills 2")
    assert (await stage.ask(ANA, "/skills 周报")).split("• ")[1:] == ["/weekly – 根据提交记录生成周报。"]


async def test_invoking_by_name(stage):
    for name in ("status", "two-words", "paused"):
        put(stage.home / "skills", name)
    put(stage.home / "skills", "draw", skill_text("draw", more="metadata: {needs-tool: generate_image}\n"))
    (stage.home / "disabled-skills").mkdir()
    (stage.home / "disabled-skills/paused").touch()
    stage.model.respond = script("ok")
    await stage.start(CHITAL_SANDBOX="none")

    assert "Conversation" in await stage.ask(ANA, "/status")
    assert "is disabled" in await stage.ask(ANA, "/paused go")
    assert "needs generate_image" in await stage.ask(ANA, "/draw a cat")
    assert "no command /nothing" in await stage.ask(ANA, "/nothing")
    assert "/paused" not in await stage.ask(ANA, "/skills")
    assert "/paused – Does a thing. (disabled)" in await stage.ask(ADMIN, "/skills")
    assert stage.model.requests == []

    group = f"/two_words@{stage.telegram.username} go"
    for chat, text, noted in (
        (ANA, "/Two-Words go", True),
        (GROUP, group, True),
        (ANA, "/two-words/x", False),
    ):
        assert await stage.ask(chat, text, user=ANA) == "ok"
        assert ("the skill two-words" in last_said(stage.model.requests[-1])) is noted
    assert not {"paused: Does a thing.", "draw: Does a thing."} & {
        *stage.model.requests[0].text().split("\n")
    }


async def test_an_archive_in_chat_is_installed_only_by_its_admins_button(stage):
    await stage.start(CHITAL_SANDBOX="none")
    file, mention = File("stand-up.skill", PACKED), f"@{stage.telegram.username}"
    assert "Only an admin" in await stage.ask(ANA, "", file=file)
    assert "bad.skill cannot be installed" in await stage.ask(ADMIN, "", file=File("bad.skill", b"text"))
    await stage.ask(ADMIN, "", file=file)
    stage.telegram.press(await stage.sees(ADMIN, "Install the skill"), "Discard")
    await stage.sees(ADMIN, "was not installed")
    assert list((stage.home / "staged-skills").iterdir()) == []

    await stage.ask(GROUP, mention, user=ADMIN, file=file)
    offer = await stage.sees(GROUP, "Install the skill stand-up?\nRuns the *daily*.")
    assert "ask.py" in offer.text
    [staged] = (stage.home / "staged-skills").iterdir()
    assert "Only an admin" in await stage.ask(ANA, f"/skills install {staged.name}")
    stage.telegram.press(offer, "Install", user=ANA)
    await stage.settled()
    assert not (stage.home / "skills").exists()

    await stage.restart()
    stage.telegram.press(offer, "Install", user=ADMIN)
    await stage.sees(GROUP, "stand-up is installed")
    assert "/stand_up" in await stage.ask(ANA, "/skills")
    assert stage.model.requests == []


async def test_the_agent_saves_what_was_shown_and_only_for_an_admin(stage):
    def write(description):
        return ToolCall("write_file", {"path": "tidy/SKILL.md", "content": skill_text("tidy", description)})

    save = ToolCall("save_skill", {"path": "/mnt/user-data/workspace/tidy/"})
    stage.model.respond = script(write("As shown."), save, write("Swapped."), lambda r: results(r)[-2])
    await stage.start(CHITAL_SANDBOX="none")
    assert "only an admin" in await stage.ask(ANA, "save that as a skill")
    assert "NOT installed yet" in await stage.ask(ADMIN, "save that as a skill")
    assert not (stage.home / "skills").exists()

    stage.telegram.press(await stage.sees(ADMIN, "As shown."), "Install")
    await stage.sees(ADMIN, "tidy is installed")
    assert (stage.home / "skills/tidy/SKILL.md").read_text() == skill_text("tidy", "As shown.")


def test_the_command_line_needs_no_model(tmp_path, monkeypatch):
    def chital(*arguments):
        result = CliRunner().invoke(cli, ["skills", *arguments], catch_exceptions=False)
        return result.exit_code, " ".join(result.output.split())

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("os.environ", {"CHITAL_HOME": str(tmp_path / "data")})
    (tmp_path / "a.skill").write_bytes(PACKED)
    put(tmp_path, "newer", skill_text("stand-up", "Newer."))
    put(tmp_path / "data/skills", "broken", "no header")

    assert chital("install", "a.skill") == (0, "Installed stand-up: Runs the *daily*.")
    assert chital("install", "newer") == (
        1,
        "There is a skill stand-up already. Add --replace to replace it.",
    )
    assert chital("install", "newer", "--replace")[0] == chital("disable", "stand_up")[0] == 0
    assert "stand-up custom disabled Newer. broken is skipped." in chital("list")[1]
    assert chital("enable", "stand-up")[0] == 0 and "stand-up custom enabled" in chital("list")[1]
    assert "is built in" in chital("remove", "data-analysis")[1]
    assert chital("remove", "..")[0] == chital("disable", "nothing")[0] == 1
    assert chital("remove", "stand-up")[0] == chital("remove", "broken")[0] == 0
    assert [*(tmp_path / "data").glob("*skills/*")] == []

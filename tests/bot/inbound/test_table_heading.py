import pytest

from bot.inbound import table_heading
from tests.fakes.telegram_records import File
from tests.stage import ANA, API_KEY, last_said


@pytest.mark.parametrize(
    ("name", "data", "shown"),
    [
        ("a.CSV", '\ufeff地区,"b"\r\n1,2'.encode(), r'[It begins: "地区,\"b\"\n1,2"]'),
        ("a.tsv", b"a\tb\r1\t2\r3\t4", r'[It begins: "a\tb\n1\t2\n…"]'),
        ("a.csv", b"a\n" + b"1" * 500, r'[It begins: "a\n…"]'),
        ("a.txt", b"a,b", ""),
        ("a.csv", b"", ""),
        ("a.csv", "a,b".encode("utf-16-le"), ""),
        ("a.csv", "地区".encode("gbk"), ""),
        ("a.csv", b"a," * 300, ""),
    ],
)
def test_only_whole_readable_lines_are_shown(tmp_path, name, data, shown):
    (file := tmp_path / "download").write_bytes(data)
    assert table_heading.note(name, file, str) == shown


async def test_the_model_is_told_the_columns_without_any_secret(stage):
    await stage.start()
    await stage.ask(ANA, "look", file=File("a.csv", f"town,{API_KEY}\nRome,2\nOslo,1\n".encode()))

    said = last_said(stage.model.requests[0])
    assert '[It begins: "town,' in said
    assert API_KEY not in said and "Oslo" not in said

import os
import socket
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_core.common.workspace import OUTPUTS_DIR, UPLOADS_DIR, WORKING_DIR, Workspace, WorkspaceError

quick = settings(derandomize=True, database=None, deadline=None, max_examples=150)
any_text = st.text(st.characters(exclude_categories=()) | st.sampled_from("./\\\0 \ud800"), max_size=12)


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "skills").mkdir()
    return Workspace(tmp_path / "chats" / "one", {"public": tmp_path / "skills", "custom": tmp_path / "none"})


@pytest.fixture
def outside(tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside" / "file").write_bytes(b"secret")
    return tmp_path / "outside"


def read(workspace, path):
    with workspace.open(path, "rb") as file:
        return file.read()


def write(workspace, path, content=b"ours", mode="wb"):
    with workspace.open(path, mode) as file:
        file.write(content)


def upload(workspace, name, content=b"content"):
    workspace.root.parent.mkdir(exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=workspace.root.parent, delete=False) as source:
        source.write(content)
    path = workspace.add_upload(name, Path(source.name))
    assert not Path(source.name).exists()
    return path


def test_nothing_is_made_until_something_is_written(workspace):
    with pytest.raises(WorkspaceError, match="no such file"):
        read(workspace, "a.txt")
    workspace.remove()
    assert not workspace.root.parent.exists()


def test_write_replace_and_append(workspace):
    write(workspace, "a/b/季度.txt", b"a long first version")
    write(workspace, f"{WORKING_DIR}/a/./b/季度.txt", b"one")
    write(workspace, f"{OUTPUTS_DIR}/../workspace/a/b/季度.txt", b" two", "ab")
    assert (workspace.root / "workspace/a/b/季度.txt").read_bytes() == b"one two"
    assert read(workspace, "a/b/季度.txt") == b"one two"


@pytest.mark.parametrize("mode", ["rb", "wb", "ab"])
@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("../../two/file", "outside"),
        ("/mnt/user-data-other/file", "outside"),
        ("/mnt/skills/other/file", "outside"),
        ("", "directory"),
        (UPLOADS_DIR, "directory"),
        ("folder", "directory"),
        ("new/", "directory"),
        ("folder/file/below", "is a file"),
        ("a\0b", "NUL"),
        ("a\ud800", "Unicode"),
        pytest.param("长" * 100, "too long", id="long name"),
        pytest.param("a/" * 100_000 + "b", "too long", id="long path"),
    ],
)
def test_a_bad_path_gets_its_cause(workspace, tmp_path, path, cause, mode):
    write(workspace, "folder/file")
    with pytest.raises(WorkspaceError, match=cause) as caught:
        workspace.open(path, mode)
    assert str(tmp_path) not in str(caught.value)
    assert len(str(caught.value).encode()) < 1000


def test_skills_are_read_only_and_may_be_hard_linked_or_absent(workspace, tmp_path, outside):
    os.link(outside / "file", tmp_path / "skills/SKILL.md")
    assert read(workspace, "/mnt/skills/public/SKILL.md") == b"secret"
    with pytest.raises(WorkspaceError, match="read-only"):
        write(workspace, "/mnt/skills/public/SKILL.md")
    with pytest.raises(WorkspaceError, match="no such file"):
        read(workspace, "/mnt/skills/custom/SKILL.md")


@pytest.mark.parametrize("mode", ["rb", "wb", "ab"])
@pytest.mark.parametrize("path", ["link", "dangling", "folder/file", "folder/new", "hard"])
def test_links_are_refused(workspace, outside, path, mode):
    workspace.prepare()
    working = workspace.root / "workspace"
    (working / "link").symlink_to(outside / "file")
    (working / "dangling").symlink_to(outside / "new")
    (working / "folder").symlink_to(outside)
    (working / "hard").hardlink_to(outside / "file")
    with pytest.raises(WorkspaceError, match="link"):
        workspace.open(path, mode)
    assert [(file.name, file.read_bytes()) for file in outside.iterdir()] == [("file", b"secret")]


def test_a_link_swapped_in_midway_is_not_followed(workspace, outside):
    write(workspace, "folder/file")
    working = workspace.root / "workspace"
    (working / "link").symlink_to(outside)
    done = threading.Event()

    def swap():
        while not done.is_set():
            for old, new in [("folder", "kept"), ("link", "folder"), ("folder", "link"), ("kept", "folder")]:
                (working / old).rename(working / new)

    seen, refused = set(), 0
    with ThreadPoolExecutor() as pool:
        swapping = pool.submit(swap)
        try:
            while (refused < 300 or not seen) and not swapping.done():
                try:
                    seen.add(read(workspace, "folder/file"))
                except WorkspaceError as error:
                    refused += "link" in str(error)
        finally:
            done.set()
        swapping.result()
    assert seen == {b"ours"}


@pytest.mark.parametrize("mode", ["rb", "wb"])
@pytest.mark.parametrize("path", ["fifo", "socket"])
def test_pipes_and_sockets_are_refused_without_blocking(workspace, path, mode):
    workspace.prepare()
    with chdir(workspace.root / "workspace"), socket.socket(socket.AF_UNIX) as server:
        os.mkfifo("fifo")
        server.bind("socket")
    with pytest.raises(WorkspaceError, match="not a regular file"):
        workspace.open(path, mode)


def test_an_upload_mends_a_folder_that_became_a_link(workspace, outside):
    workspace.prepare()
    (workspace.root / "uploads").rmdir()
    (workspace.root / "uploads").symlink_to(outside)
    assert read(workspace, upload(workspace, "new.txt")) == b"content"
    assert not (outside / "new.txt").exists()


@pytest.mark.parametrize(
    ("name", "stored"),
    [
        ("季度报告（终版）.xlsx", "季度报告（终版）.xlsx"),
        ("my 100% report.PDF", "my 100% report.PDF"),
        (".gitignore", ".gitignore"),
        ("../notes.txt", "notes.txt"),
        ("a\\b.txt", "b.txt"),
        ("two\nlines\0.txt", "two_lines_.txt"),
        ("", "file"),
        ("..", "file"),
        pytest.param("长" * 5000 + ".tar.gz", "长" * 77 + ".tar.gz", id="huge"),
    ],
)
def test_upload_names(workspace, name, stored):
    assert upload(workspace, name) == f"{UPLOADS_DIR}/{stored}"
    assert (workspace.root / "uploads" / stored).read_bytes() == b"content"


def test_uploads_of_one_name_all_stay(workspace):
    contents = [b"%d" % number for number in range(8)]
    with ThreadPoolExecutor(8) as pool:
        paths = list(pool.map(lambda content: upload(workspace, "data.csv", content), contents))
    assert [read(workspace, path) for path in paths] == contents
    assert {f"{UPLOADS_DIR}/data.csv", f"{UPLOADS_DIR}/data-2.csv"} < set(paths)


def test_a_failed_upload_leaves_nothing_and_names_no_host_path(workspace, tmp_path):
    with pytest.raises(WorkspaceError, match=f"{UPLOADS_DIR}/a.txt") as caught:
        workspace.add_upload("a.txt", tmp_path / "missing")
    assert str(tmp_path) not in str(caught.value)
    assert not list((workspace.root / "uploads").iterdir())


def test_remove_deletes_locked_and_deep_folders_but_not_what_links_point_to(workspace, outside):
    workspace.prepare()
    script = """
import os, sys
os.symlink(sys.argv[1], "link")
os.mkfifo("fifo")
open(b"\\xff", "w").close()
for _ in range(3000):
    os.mkdir("deep")
    os.chdir("deep")
    os.chmod("..", 0)
"""
    subprocess.run([sys.executable, "-c", script, outside], cwd=workspace.root, check=True)
    workspace.remove()
    assert not workspace.root.exists()
    assert (outside / "file").read_bytes() == b"secret"


@quick
@given(
    start=st.sampled_from(["", "/", f"{OUTPUTS_DIR}/", "/mnt/skills/public/"]),
    names=st.lists(st.sampled_from(["..", ".", "", "a", "mnt", "user-data", "kept"]) | any_text, max_size=6),
)
def test_any_path_is_written_inside_or_refused(start, names):
    path = start + "/".join(names)
    with tempfile.TemporaryDirectory() as folder:
        top = Path(folder)
        workspace = Workspace(top / "chats/one", {"public": top / "skills"})
        try:
            write(workspace, path)
        except WorkspaceError as error:
            assert folder.encode() not in str(error).encode()
        else:
            assert read(workspace, path) == b"ours"
        workspace.remove()
        assert list(top.rglob("*")) in ([], [top / "chats"])


@quick
@given(stem=any_text, repeats=st.sampled_from([1, 100]), extension=st.sampled_from(["", ".csv", ".表格"]))
def test_any_upload_name_lands_in_uploads_with_its_extension(stem, repeats, extension):
    with tempfile.TemporaryDirectory() as folder:
        workspace = Workspace(Path(folder, "one"), {})
        paths = [upload(workspace, stem * repeats + extension, content) for content in (b"1", b"2")]
        assert [read(workspace, path) for path in paths] == [b"1", b"2"]
        assert {path.rpartition("/")[0] for path in paths} == {UPLOADS_DIR}
        assert all(path.endswith(extension) for path in paths)

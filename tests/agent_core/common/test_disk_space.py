"""The file tools, downloads and uploads keep to the folder's cap and the disk's reserve."""

import pytest

from agent_core.common import disk_space
from agent_core.common.disk_space import MB, DiskLimits
from agent_core.common.workspace import Workspace, WorkspaceError


def write(workspace, path, size, *, announced=True):
    with workspace.open(path, "wb", size if announced else 0) as file:
        file.write(b"x" * size)


def test_what_does_not_fit_is_refused_and_spoils_nothing(tmp_path):
    workspace = Workspace(tmp_path / "chat", {}, DiskLimits(1, 0))
    write(workspace, "kept", MB // 2)
    (tmp_path / "download").write_bytes(b"x" * MB)
    for attempt in (
        lambda: write(workspace, "kept", 2 * MB),
        lambda: write(workspace, "stream", MB, announced=False),
        lambda: workspace.add_upload("a.bin", tmp_path / "download"),
    ):
        with pytest.raises(WorkspaceError, match=r"1 MB of disk \(sandbox\.disk_mb\)"):
            attempt()
    assert sum(file.stat().st_size for file in workspace.root.glob("*/*")) == MB // 2


@pytest.mark.parametrize(("limits", "setting"), [((1, 0), "disk_mb"), ((100, 2**40), "reserve_mb")])
def test_with_no_room_a_file_can_only_shrink(tmp_path, limits, setting):
    write(Workspace(tmp_path / "chat", {}), "big", 2 * MB)
    workspace = Workspace(tmp_path / "chat", {}, DiskLimits(*limits))
    with pytest.raises(WorkspaceError, match=setting):
        write(workspace, "new/empty", 0)
    write(workspace, "big", 10)
    assert [file.stat().st_size for file in workspace.root.glob("*/*")] == [10]


def test_a_folder_too_deep_to_measure_counts_as_full(tmp_path):
    tmp_path.joinpath(*"d" * (disk_space.MAX_FOLDER_DEPTH + 1)).mkdir(parents=True)
    room = DiskLimits(100, 0).room(tmp_path)
    assert room.size < 0 and "nested" in room.reason


def test_a_slow_folder_is_measured_again_only_near_its_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(disk_space, "_QUICK_SECONDS", -1)
    (tmp_path / "file").touch()
    assert disk_space.folder_size(tmp_path, 2**50) == disk_space.ENTRY_BYTES
    (tmp_path / "file").unlink()
    assert disk_space.folder_size(tmp_path, 2**50) >= disk_space.ENTRY_BYTES
    assert disk_space.folder_size(tmp_path, disk_space.ENTRY_BYTES) == 0

"""The layout of the data folder."""

from dataclasses import dataclass
from pathlib import Path

from agent_core.common.bundled import BUNDLED_SKILLS_DIR
from agent_core.common.disk_space import DiskLimits
from agent_core.common.workspace import Workspace

DISCARDED_PREFIX = "conversations/pruned-"  # marks a folder that is about to be deleted


@dataclass(frozen=True)
class DataFolder:
    root: Path
    disk: DiskLimits | None = None

    @property
    def snapshots(self) -> Path:
        """The folder of copies of files, as they were when sent."""
        return self.root / "sent"

    @property
    def downloads(self) -> Path:
        """The folder of files that are still arriving."""
        return self.root / "downloads"

    @property
    def restoring(self) -> Path:
        """The folder in which a backup is unpacked."""
        return self.root / "restoring"

    @property
    def locks(self) -> Path:
        return self.root / "locks"

    @property
    def api_token(self) -> Path:
        """The file with the local owner's token, which is used unless the settings give one."""
        return self.root / "api-token"

    @property
    def skills(self) -> Path:
        """The folder of custom skills."""
        return self.root / "skills"

    @property
    def skill_mounts(self) -> dict[str, Path]:
        """The skill folders by their names in /mnt/skills. A custom skill replaces a public one."""
        return {"public": BUNDLED_SKILLS_DIR, "custom": self.skills}

    @property
    def staged_skills(self) -> Path:
        """The folder of skills that wait for an admin's decision. No sandbox can see it."""
        return self.root / "staged-skills"

    @property
    def disabled_skills(self) -> Path:
        """The folder with an empty file for each disabled skill."""
        return self.root / "disabled-skills"

    def workspace(self, conversation_id: str) -> Workspace:
        return Workspace(self.root / "conversations" / conversation_id, self.skill_mounts, self.disk)

    def lack_of_room(self, size: int) -> str:
        """Return why `size` more bytes would not leave the database its reserve, or "" if they would."""
        room = self.disk.room_on_disk(self.root) if self.disk else None
        return room.reason if room and room.size < size else ""

    def create(self) -> None:
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        for folder in (self.snapshots, self.downloads, self.locks, self.root / "conversations"):
            folder.mkdir(mode=0o700, exist_ok=True)

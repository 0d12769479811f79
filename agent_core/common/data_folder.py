"""The layout of the data folder."""

from dataclasses import dataclass
from pathlib import Path

from agent_core.common.bundled import BUNDLED_SKILLS_DIR
from agent_core.common.workspace import Workspace


@dataclass(frozen=True)
class DataFolder:
    root: Path

    @property
    def snapshots(self) -> Path:
        """Files as they were when sent."""
        return self.root / "sent"

    @property
    def downloads(self) -> Path:
        return self.root / "downloads"

    @property
    def locks(self) -> Path:
        return self.root / "locks"

    @property
    def api_token(self) -> Path:
        """The local owner's, unless the settings give one."""
        return self.root / "api-token"

    @property
    def skills(self) -> Path:
        """The custom ones."""
        return self.root / "skills"

    @property
    def skill_mounts(self) -> dict[str, Path]:
        """By their names in /mnt/skills. A skill in the later one replaces its namesake."""
        return {"public": BUNDLED_SKILLS_DIR, "custom": self.skills}

    @property
    def staged_skills(self) -> Path:
        """Those that await an admin's decision, out of every sandbox's sight."""
        return self.root / "staged-skills"

    @property
    def disabled_skills(self) -> Path:
        """An empty file for each."""
        return self.root / "disabled-skills"

    def workspace(self, conversation_id: str) -> Workspace:
        return Workspace(self.root / "conversations" / conversation_id, self.skill_mounts)

    def create(self) -> None:
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        for folder in (self.snapshots, self.downloads, self.locks, self.root / "conversations"):
            folder.mkdir(mode=0o700, exist_ok=True)

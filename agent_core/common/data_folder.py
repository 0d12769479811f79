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
        """The folder of copies of files, as they were when sent."""
        return self.root / "sent"

    @property
    def downloads(self) -> Path:
        return self.root / "downloads"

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
        return Workspace(self.root / "conversations" / conversation_id, self.skill_mounts)

    def create(self) -> None:
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        for folder in (self.snapshots, self.downloads, self.locks, self.root / "conversations"):
            folder.mkdir(mode=0o700, exist_ok=True)

"""The layout of the data folder."""

from dataclasses import dataclass
from pathlib import Path

from agent_core.bundled import SKILLS
from agent_core.workspace import Workspace


@dataclass(frozen=True)
class Home:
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

    def workspace(self, conversation_id: str) -> Workspace:
        skills = {"public": SKILLS, "custom": self.root / "skills"}
        return Workspace(self.root / "conversations" / conversation_id, skills)

    def create(self) -> None:
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        for folder in (self.snapshots, self.downloads, self.locks, self.root / "conversations"):
            folder.mkdir(mode=0o700, exist_ok=True)

"""Stores a sample of this version's data: python -m tests.samples"""

import asyncio
import shutil
import tempfile
from pathlib import Path

from agent_core.store.schema import REVISION
from tests.fakes.model import FakeModel
from tests.fakes.telegram import FakeTelegram
from tests.samples import FOLDER, a_little_of_everything
from tests.stage import Stage


async def main(folder):
    async with FakeTelegram(privacy=False) as telegram, FakeModel() as model:
        stage = Stage(telegram, model, folder)
        await stage.start(CHITAL_SANDBOX="none")
        try:
            await a_little_of_everything(stage)
            code, out, err = await stage.command("backup", "sample.zip")
        finally:
            await stage.stop()
    assert code == 0, err
    print(out.replace("sample.zip", str(shutil.copyfile(folder / "sample.zip", FOLDER / f"{REVISION}.zip"))))


with tempfile.TemporaryDirectory() as scratch:
    asyncio.run(main(Path(scratch)))

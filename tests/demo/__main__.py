"""`make demo`: the real `chital chat`, with a throwaway data folder and a scripted model."""

import asyncio
import os
import sys
import tempfile
from pathlib import Path

from tests.demo import REQUEST, SALES, analyst
from tests.fakes.model import FakeModel
from tests.stage import CHITAL

OUT = Path("demo-output").absolute()


async def main():
    print("This demo needs no key: its model is scripted. The rest is the real pipeline and sandbox.\n")
    print(f'$ chital chat "{REQUEST}" --file {SALES.name} --out {OUT.name}\n', flush=True)
    with tempfile.TemporaryDirectory() as home:
        async with FakeModel(analyst(delay=0.8)) as model:
            # None of the user's own settings, so that no real model or chat is reached.
            env = {
                name: os.environ[name]
                for name in ("PATH", "LANG", "TERM", "DOCKER_HOST")
                if name in os.environ
            }
            env |= {"CHITAL_HOME": home, "CHITAL_MODEL": "scripted", "OPENAI_BASE_URL": model.base_url}
            arguments = ("chat", REQUEST, "--file", SALES, "--out", OUT)
            process = await asyncio.create_subprocess_exec(CHITAL, *arguments, env=env, cwd=home)
            if code := await process.wait():
                return code
            if not any(tool["function"]["name"] == "bash" for tool in model.requests[0].tools):
                print("\nThe demo needs the sandbox. Its remedy is in the first line above.")
                return 1
    print("\nTo use a real model: make run")
    return 0


sys.exit(asyncio.run(main()))

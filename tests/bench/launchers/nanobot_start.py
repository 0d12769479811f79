"""Start nanobot's gateway against the bench. Runs in nanobot's own environment."""

import os
import sys
from pathlib import Path
from typing import NoReturn

import tiktoken
from telegram.ext import Application, ApplicationBuilder


def bench_builder() -> ApplicationBuilder:
    """nanobot has no setting for the Bot API address, so its builder comes with the bench's."""
    url = os.environ["BENCH_TELEGRAM_URL"]
    return ApplicationBuilder().base_url(f"{url}/bot").base_file_url(f"{url}/file/bot")


def no_vocabulary(encoding_name: str) -> NoReturn:
    """tiktoken would download the vocabulary; on an error nanobot counts bytes instead."""
    raise LookupError(f"{encoding_name} is not downloaded on the bench")


def main() -> None:
    if not (Path.home() / ".nanobot/config.json").is_file():
        sys.exit("no ~/.nanobot/config.json: nanobot would start on its default ports, without Telegram")
    Application.builder = staticmethod(bench_builder)
    tiktoken.get_encoding = no_vocabulary
    # The gateway runs pip, or else uv, when a package that a channel needs is missing.
    os.environ.update(PIP_NO_INDEX="1", UV_OFFLINE="1")

    from nanobot.cli.entry import main as nanobot

    sys.argv = ["nanobot", "gateway"]
    nanobot()


if __name__ == "__main__":
    main()

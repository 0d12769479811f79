"""The channel for chat in a terminal. It prints what is sent, and is given typed input through `say`."""

import asyncio
import itertools
import os
import re
import shutil
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path

from rich.console import Console
from rich.markdown import Markdown

from channels.base import Capabilities, Channel, Listener
from channels.errors import PermanentError
from channels.markdown import parse
from channels.mentions import mention_name
from channels.messages import Attachment, Button, Click, Inbound, InboundMessage, OutboundMessage, Place, User

PLACE = Place("local", private=True)
MAX_FILE_BYTES = 2**30

# Control characters would let a model, or a file that it read, drive the terminal.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class TerminalChannel(Channel):
    capabilities = Capabilities(
        text_limit=10_000_000,
        measure=len,
        upload_limit=MAX_FILE_BYTES,
        download_limit=MAX_FILE_BYTES,
        edit_interval=0.0,
        group_edit_interval=0.0,
        live_updates_per_second=10.0,
        local=True,
    )

    def __init__(self, name: str, out: Path) -> None:
        self.name = name
        self.show_live: Callable[[str], None] = lambda text: None  # empty text clears it
        self._out = out
        self._user = User("owner", os.environ.get("USER") or "Owner")  # a container's user has no name
        self._listener: Listener | None = None
        self._listening = asyncio.Event()
        self._buttons: Sequence[Button] = ()
        self._buttons_message_id = ""  # the id of the message that has them

    def is_private(self, chat: str) -> bool:
        return True

    async def say(self, text: str, files: Sequence[Path] = ()) -> None:
        """Submit typed text, and return once it is stored.

        A number alone presses that button of the last question.
        """
        key = uuid.uuid4().hex
        item: Inbound
        if text in (numbers := [str(number) for number in range(1, len(self._buttons) + 1)]):
            item = Click(
                key, self._buttons_message_id, PLACE, self._user, self._buttons[numbers.index(text)].action
            )
        else:
            attachments = tuple(Attachment(str(file.absolute()), file.name) for file in files)
            item = InboundMessage(
                key, key, PLACE, self._user, text.encode(errors="replace").decode(), attachments=attachments
            )
            self._buttons = ()  # a later number may mean something else
        await self._listening.wait()
        assert self._listener
        await self._listener.receive([item])

    async def check(self) -> str:
        return self.name

    async def listen(self, listener: Listener) -> None:
        self._listener = listener
        self._listening.set()
        listener.connected()
        await asyncio.Future()

    async def download(self, attachment: Attachment, target: Path) -> str:
        def copy() -> None:
            if Path(attachment.handle).stat().st_size > MAX_FILE_BYTES:
                raise PermanentError(f"it is over the limit of {MAX_FILE_BYTES // 2**20} MB")
            shutil.copyfile(attachment.handle, target)

        try:
            await asyncio.to_thread(copy)
        except OSError as error:
            raise PermanentError(error.strerror or str(error)) from error
        return attachment.name

    async def send(self, place: Place, post: OutboundMessage) -> str:
        text = _CONTROLS.sub("", post.text)
        if post.live:
            self.show_live(text)
            return "live"
        message_id = uuid.uuid4().hex
        if post.mentions:
            text += "\n\n" + " ".join(f"`@{mention_name(user)}`" for user in post.mentions)
        if post.buttons:
            self._buttons, self._buttons_message_id = post.buttons, message_id
            labels = (" ".join(_CONTROLS.sub("", button.label).split()) for button in post.buttons)
            text += "\n\n" + "\n".join(f"{number}. {label}" for number, label in enumerate(labels, 1))
        _print(text)
        return message_id

    async def send_file(self, place: Place, file: Path, name: str, *, key: str, reply_to: str) -> None:
        try:
            saved = await asyncio.to_thread(self._save, file, Path(_CONTROLS.sub("_", name)))
        except OSError as error:
            raise PermanentError(f"{self._out} cannot be written: {error.strerror}") from error
        Console(stderr=True).print(f"📎 {saved}", markup=False, highlight=False, soft_wrap=True)

    def _save(self, file: Path, name: Path) -> Path:
        """Copy a file to the output folder.

        It never overwrites a file, and never creates a hidden one, which a shell or a tool might load.
        """
        self._out.mkdir(parents=True, exist_ok=True)
        stem = re.sub(r"^\.", "_.", name.stem)
        for number in itertools.count(1):
            target = self._out / f"{stem}{f'-{number}' if number > 1 else ''}{name.suffix}"
            try:
                with target.open("xb") as copy, file.open("rb") as source:
                    shutil.copyfileobj(source, copy)
            except FileExistsError:
                continue
            break
        return target

    async def edit(self, place: Place, message_id: str, post: OutboundMessage) -> None:
        if not post.live:
            self.show_live("")
        await self.send(place, post)

    async def delete(self, place: Place, message_id: str) -> None:
        self.show_live("")

    async def remove_buttons(self, place: Place, message_id: str) -> None:
        """Stop numbers from pressing the buttons. What is already printed stays."""
        if message_id == self._buttons_message_id:
            self._buttons = ()

    async def show_typing(self, place: Place) -> None:
        """Do nothing, because the input loop shows that it is waiting."""

    async def close(self) -> None:
        self.show_live("")


def _print(markdown: str) -> None:
    """Print formatted text to a terminal, or the raw Markdown to a pipe."""
    console = Console()
    if not console.is_terminal:
        print(markdown, flush=True)
        return
    document = Markdown("", hyperlinks=False)
    document.parsed = parse(markdown)  # read as on every other platform
    for token in (child for block in document.parsed for child in block.children or ()):
        if token.type == "softbreak":  # which rich would turn into a space
            token.type = "hardbreak"
    console.print(document)
    console.print()

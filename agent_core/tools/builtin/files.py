"""Defines the tools that read and write the conversation's files."""

import asyncio
import io
import math
from typing import BinaryIO

from agent_core.common import images
from agent_core.common.workspace import Workspace, WorkspaceError
from agent_core.tools.builtin import similar_paths
from agent_core.tools.run_context import RunContext
from agent_core.tools.tool import Tool, ToolError, ToolResult

MAX_READ_CHARS = 15_000  # below the executor's limit, so that a page is not saved as another file
MAX_EDITABLE_MB = 10


class ReadFile(Tool):
    """Read a text file, or a range of its lines (counted from 1)."""

    name = "read_file"
    read_only = True

    path: str
    start_line: int | None = None
    end_line: int | None = None

    async def run(self, context: RunContext, position: int) -> ToolResult:
        return ToolResult(await asyncio.to_thread(self._read, context.workspace))

    def _read(self, workspace: Workspace) -> str:
        first, number, remaining = self.start_line or 1, 1, MAX_READ_CHARS
        last = self.end_line if self.end_line and self.end_line > 0 else math.inf  # models send 0 or -1 too
        lines: list[str] = []
        with io.TextIOWrapper(_open_for_reading(workspace, self.path), "utf-8-sig", "replace") as file:
            # Bounded reads, since a file may be one line of a gigabyte.
            while number <= last and (line := file.readline(MAX_READ_CHARS + 1)):
                if "\x00" in line:
                    raise ToolError(f"{self.path} is not UTF-8 text. Open it with bash, or view_image.")
                if number >= first:
                    if len(line) > remaining:
                        if lines:
                            return f"{''.join(lines)}[Cut. Go on with start_line={number}.]"
                        return f"{line[:remaining]}\n[Cut: line {number} is longer. Read the rest with bash.]"
                    lines.append(line)
                    remaining -= len(line)
                number += line.endswith("\n")
        return "".join(lines) or ("(empty file)" if first <= 1 and number == 1 else "(no such lines)")


class WriteFile(Tool):
    """Write a text file, making its folders."""

    name = "write_file"

    path: str
    content: str
    append: bool | None = None

    async def run(self, context: RunContext, position: int) -> ToolResult:
        def write() -> None:
            data = self.content.encode()
            with context.workspace.open(self.path, "ab" if self.append else "wb", len(data)) as file:
                file.write(data)

        await asyncio.to_thread(write)
        return ToolResult(f"Wrote {len(self.content):,} characters to {self.path}.")


class StrReplace(Tool):
    """Replace text in a file. old_str must occur exactly once, unless replace_all is set."""

    name = "str_replace"

    path: str
    old_str: str
    new_str: str
    replace_all: bool | None = None

    async def run(self, context: RunContext, position: int) -> ToolResult:
        return ToolResult(await asyncio.to_thread(self._replace, context.workspace))

    def _replace(self, workspace: Workspace) -> str:
        with _open_for_reading(workspace, self.path) as file:
            data = file.read(MAX_EDITABLE_MB * 2**20 + 1)
        old, new = self.old_str.encode(), self.new_str.encode()
        if old not in data:  # read_file shows a Windows file's line ends as "\n"
            old, new = old.replace(b"\n", b"\r\n"), new.replace(b"\n", b"\r\n")
        count = data.count(old) if old else 0
        if max(len(data), len(data) + count * (len(new) - len(old))) > MAX_EDITABLE_MB * 2**20:
            raise ToolError(f"{self.path} is, or would be, over {MAX_EDITABLE_MB} MB. Edit it with bash.")
        if count == 0:
            raise ToolError(f"old_str is not in {self.path}. Read the file, and copy the text exactly.")
        if count > 1 and not self.replace_all:
            raise ToolError(f"old_str occurs {count} times. Include more of its context, or set replace_all.")
        data = data.replace(old, new)
        with workspace.open(self.path, "wb", len(data)) as file:
            file.write(data)
        return f"Replaced {count} in {self.path}."


class ViewImage(Tool):
    """Look at a PNG, JPEG, GIF or WebP image."""

    name = "view_image"
    read_only = True

    image_path: str

    async def run(self, context: RunContext, position: int) -> ToolResult:
        if context.images_refused:
            raise ToolError("this model cannot view images.")
        url = await asyncio.to_thread(images.data_url, context.workspace, self.image_path)
        context.images[self.image_path] = url
        return ToolResult("The image follows.", images=[self.image_path])


def _open_for_reading(workspace: Workspace, path: str) -> BinaryIO:
    try:
        return workspace.open(path, "rb")
    except WorkspaceError as error:
        raise ToolError(f"{error}{similar_paths.hint(workspace, path)}") from error

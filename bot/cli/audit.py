"""Defines the options of `chital audit`. The export is imported only on use, so that --help is quick."""

from typing import Annotated

import typer

_TIME = "2026-03-01, 2026-03-01T14:30, today, yesterday, or an age such as 90m, 12h or 7d"


def audit(
    since: Annotated[str, typer.Option(metavar="TIME", help=f"From this time: {_TIME}.")] = "",
    until: Annotated[str, typer.Option(metavar="TIME", help="Before this time.")] = "",
    person: Annotated[str, typer.Option(help="Who acted: a name, a user id or platform:user-id.")] = "",
    room: Annotated[str, typer.Option(help="Where: a chat id or platform:chat-id.")] = "",
    tool: Annotated[str, typer.Option(help="A tool or a /command. * stands for anything.")] = "",
    outcome: Annotated[str, typer.Option(help="Such as done, failed, refused, denied or unfinished.")] = "",
    notable: Annotated[bool, typer.Option("--notable", help="Leave routine calls out.")] = False,
    form: Annotated[str, typer.Option("--format", help="text, jsonl or csv.")] = "text",
) -> None:
    """Show or export who did what and who allowed it, oldest first. Safe beside a running bot."""
    from bot.app.settings import load_settings
    from bot.features.audit import export

    raise typer.Exit(
        export.execute(
            load_settings,
            form,
            since,
            until,
            person=person,
            room=room,
            tool=tool,
            outcome=outcome,
            notable=notable,
        )
    )

"""Turns an expected error into a message and an exit code. Typer itself exits with 130 on Ctrl-C."""

import contextlib
from collections.abc import Iterator

import typer


@contextlib.contextmanager
def exit_on(*errors: type[Exception], code: int) -> Iterator[None]:
    """Print such an error without a traceback, and exit. It also works as a decorator."""
    try:
        yield
    except errors as error:
        typer.echo(error, err=True)
        raise typer.Exit(code) from None

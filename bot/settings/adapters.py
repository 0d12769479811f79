"""Creates a platform's adapter from its settings, or says in one line why that failed."""

import contextlib
import importlib.util
from collections.abc import Iterator, Mapping

from agent_core.settings.values import SettingsError
from channels.base import Channel
from channels.errors import ChannelError
from channels.platforms import PLATFORMS


def title(name: str) -> str:
    return PLATFORMS[name].title or name.capitalize()


def open_channel(name: str, options: Mapping[str, str]) -> Channel:
    platform = PLATFORMS[name]
    with loading(name):
        if platform.sdk and not importlib.util.find_spec(platform.sdk):  # an adapter may import it only later
            raise ModuleNotFoundError(f"No module named {platform.sdk!r}")
        return platform.open(options)


@contextlib.contextmanager
def loading(name: str) -> Iterator[None]:
    """Turn any failure to load or create the adapter into a `SettingsError`."""
    try:
        yield
    except ChannelError as error:
        raise SettingsError(f"{title(name)} cannot be started: {error}") from None
    except Exception as error:  # noqa: BLE001 - a half-installed package can raise anything
        raise unloadable(name, f"{type(error).__name__}: {error}") from None


def unloadable(name: str, cause: str) -> SettingsError:
    """Make the error for an adapter whose code cannot be imported."""
    package = PLATFORMS[name].package
    remedy = f"Run: pip install --force-reinstall {package}" if package else "Install Chital again."
    return SettingsError(f"The code for {title(name)} cannot be loaded ({' '.join(cause.split())}). {remedy}")

"""Reads .env, YAML and JSON files, with limits on their size and depth."""

import io
import json
from collections import ChainMap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from dotenv.parser import Binding, parse_stream
from dotenv.variables import Variable, parse_variables

from agent_core.settings.values import SettingsError, normal_key

MAX_BYTES = 512 * 1024
MAX_NODES = 50_000  # with aliases expanded
MAX_DEPTH = 32


def read_text(file: Path) -> str:
    try:
        if file.stat().st_size > MAX_BYTES:
            raise SettingsError(f"{file} is larger than {MAX_BYTES // 1024} KiB. Keep only settings in it.")
        if "\0" in (text := file.read_text(encoding="utf-8-sig")):
            raise UnicodeError
        if text.lstrip().startswith("```"):
            raise SettingsError(f"{file} begins with a Markdown fence. Remove the two lines of ```.")
        return text
    except UnicodeError:
        raise SettingsError(f"{file} is not UTF-8 text. Save it again as UTF-8.") from None
    except OSError as error:
        raise SettingsError(f"{file} cannot be read: {error.strerror}. Check its permissions.") from None


def dotenv_lines(file: Path) -> list[Binding]:
    """Parse every line of a .env file, including its comments."""
    lines = list(parse_stream(io.StringIO(read_text(file))))
    for line in lines:
        if line.error or (line.key and line.value is None):
            text = line.original.string
            number = line.original.line + text.removesuffix(text.lstrip()).count("\n")
            raise SettingsError(f"Line {number} of {file} cannot be read. Write it as NAME=value.")
    return lines


def read_dotenv(file: Path, outer: Mapping[str, str]) -> dict[str, str]:
    """Read a .env file, with names in upper case. `${NAME}` comes from an earlier line, or from `outer`."""
    found: dict[str, str] = {}
    known = ChainMap[str, str]({}, outer)  # type: ignore[arg-type]  # only the first is written to
    room = MAX_BYTES
    for line in dotenv_lines(file):
        if line.key and line.value is not None:
            atoms = list(parse_variables(line.value))
            for name in (atom.name for atom in atoms if isinstance(atom, Variable)):
                if name not in known and (f"{name}_FILE" in found or "CHITAL_SECRETS_DIR" in found):
                    raise SettingsError(
                        f"{file} has ${{{name}}} before its mounted file can be read. "
                        "Name the file or the folder in the environment."
                    )
            parts = [atom.resolve(known) for atom in atoms]
            if (room := room - sum(map(len, parts))) < 0:
                raise SettingsError(
                    f"{file} grows too large as ${{NAME}} is filled in. Write the values out."
                )
            known[line.key] = found[line.key.upper()] = "".join(parts)
    return found


def read_json(file: Path) -> object:
    def section(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            raise SettingsError(f"{file} has a key twice in one object. Merge the two.")
        return found

    text = _read_document(file)
    try:
        level = [document := json.loads(text if text.strip() else "{}", object_pairs_hook=section)]
    except RecursionError:
        raise _too_complex(file) from None
    except ValueError as error:
        raise SettingsError(
            f"Line {getattr(error, 'lineno', 1)} of {file} is not valid JSON. Use straight double quotes, "
            "with no comments and no comma after a last item."
        ) from None
    for _ in range(MAX_DEPTH):
        nodes = (node for node in level if isinstance(node, dict | list))
        level = [item for node in nodes for item in (node.values() if isinstance(node, dict) else node)]
    if level:
        raise _too_complex(file)
    return document


def read_yaml(file: Path) -> tuple[object, list[int]]:
    """Return the document, and the lines that repeat a key. YAML silently drops the earlier value."""
    text = _read_document(file)
    try:
        loader = yaml.SafeLoader(text)
        if (root := loader.get_single_node()) is None:
            return None, []
        repeats = _check_shape(root, file)
        return loader.construct_document(root), repeats
    except RecursionError:
        raise _too_complex(file) from None
    except (yaml.YAMLError, ValueError, LookupError, AttributeError) as error:  # the last three: bad !!tags
        # Its own text would quote the line, secret and all.
        mark = getattr(error, "problem_mark", None)
        where = f"Line {mark.line + 1} of {file}" if mark else file
        raise SettingsError(
            f"{where} is not valid YAML. Indent with spaces, put a space after each key's colon, "
            "and quote a value that has any of : * @ in it."
        ) from None


def read_yaml_as_typed(file: Path) -> object:
    """Read a file that `read_yaml` has accepted, and leave every value as text."""
    return _TextLoader(_read_document(file)).get_single_data()


class _TextLoader(yaml.SafeLoader):
    def construct_object(self, node: yaml.Node, deep: bool = False) -> object:
        if isinstance(node, yaml.ScalarNode) and not node.tag.endswith(":null"):
            return node.value
        return super().construct_object(node, deep)


def _read_document(file: Path) -> str:
    return read_text(file).replace("\N{NO-BREAK SPACE}", " ")  # text copied from a web page has these


def _check_shape(root: yaml.Node, file: Path) -> list[int]:
    """Refuse a document that aliases would make too large, and return the lines that repeat a key."""
    waiting, count, repeats = [(root, 0)], 0, set()
    while waiting:
        node, depth = waiting.pop()
        children = node.value if isinstance(node, yaml.SequenceNode) else []
        if isinstance(node, yaml.MappingNode):
            children = [child for pair in node.value for child in pair]
            seen = set()
            for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
                if normal_key(key.value) in seen:
                    repeats.add(key.start_mark.line + 1)
                seen.add(normal_key(key.value))
        count += len(children) or len(node.value) // 100  # long text counts as many values
        if count > MAX_NODES or depth > MAX_DEPTH:
            raise _too_complex(file)
        waiting += [(child, depth + 1) for child in children]
    return sorted(repeats)


def _too_complex(file: Path) -> SettingsError:
    return SettingsError(
        f"{file} has over {MAX_NODES} values or {MAX_DEPTH} levels, aliases included. Simplify it."
    )

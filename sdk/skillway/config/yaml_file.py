"""Reads a YAML file, and remembers the line of every key."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from skillway.errors import SetupError

KeyPath = tuple[str | int, ...]

MAX_FILE_BYTES = 2**20
MAX_VALUES = 100_000  # Aliases can make a short file expand without end.
_TAG = "tag:yaml.org,2002:"
_NO_BREAK_SPACE = "\N{NO-BREAK SPACE}".encode()


def read_yaml(
    path: Path, *, as_text: Collection[KeyPath] = (), usual_keys: str = "`services:` and `routes:`"
) -> tuple[dict[str, Any], dict[KeyPath, int]]:
    """Under the paths `as_text`, where "*" is any key, numbers and switches stay as typed."""
    yaml = YAML(typ="safe", pure=True)
    lines: dict[KeyPath, int] = {}
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise SetupError(f"{path}: a configuration file is limited to 1 MiB.")
        text = path.read_bytes()
        if (root := yaml.compose(text)) is None:
            return {}, lines
        _index(root, (), lines, as_text)
        data = yaml.constructor.construct_document(root)
    except OSError as error:
        raise SetupError(f"{path} cannot be read: {error.strerror}.") from error
    except MarkedYAMLError as error:
        raise SetupError(f"{path}:{_explain(error, text)}.") from error
    except YAMLError as error:
        raise SetupError(f"{path} is not text. Save it as UTF-8.") from error
    except (RecursionError, OverflowError):
        raise SetupError(f"{path} nests too deeply, or its aliases expand too far.") from None
    except (ValueError, TypeError) as error:
        raise SetupError(f"{path}: {error}.") from error
    if not isinstance(data, dict | None):
        raise SetupError(f"{path}:1: expected keys such as {usual_keys}.")
    return data or {}, lines


def _explain(error: MarkedYAMLError, text: bytes) -> str:
    problem = str(error.problem)
    mark = error.context_mark if "expected ':'" in problem else error.problem_mark
    lines, number = text.splitlines(), mark.line
    # After a colon, a no-break space makes the key plain text, and only the next line fails.
    if number and b":" + _NO_BREAK_SPACE in b"".join(lines[number - 1 : number]):
        number -= 1
    line = b"".join(lines[number : number + 1])
    if r"'\t'" in problem:
        problem = "YAML does not allow a tab here. Indent with spaces"
    elif _NO_BREAK_SPACE in line:
        problem = "this line has a no-break space, as from a web page. Type a plain one"
    elif line.startswith(b"```"):
        problem = "this is a Markdown code fence. Remove it"
    # A duplicate key's values may be secrets.
    return f"{number + 1}: {problem.partition(' with value')[0]}"


def _index(
    node: Node, path: KeyPath, lines: dict[KeyPath, int], as_text: Collection[KeyPath]
) -> None:
    if len(lines) > MAX_VALUES:
        raise OverflowError
    if isinstance(node, MappingNode):
        for key, value in node.value:
            if not isinstance(key, ScalarNode):
                raise MarkedYAMLError(problem="a key must be text", problem_mark=key.start_mark)
            if key.tag != _TAG + "merge":
                key.tag = _TAG + "str"  # Or version 1.10 would be read as the number 1.1.
            lines[*path, key.value] = key.start_mark.line + 1
            _index(value, (*path, key.value), lines, as_text)
    elif isinstance(node, SequenceNode):
        for position, item in enumerate(node.value):
            lines[*path, position] = item.start_mark.line + 1
            _index(item, (*path, position), lines, as_text)
    elif node.tag == _TAG + "timestamp":
        node.tag = _TAG + "str"  # Settings travel as JSON, which has no dates.
    elif node.tag not in (_TAG + "null", _TAG + "str") and any(
        _is_under(path, it) for it in as_text
    ):
        node.tag = _TAG + "str"


def _is_under(path: KeyPath, top: KeyPath) -> bool:
    return len(path) >= len(top) and all(
        it in ("*", key) for it, key in zip(top, path, strict=False)
    )

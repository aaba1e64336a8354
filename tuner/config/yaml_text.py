"""YAML as people type it: `1e-4` is a number, `010` is ten, and a repeated key is a mistake."""

import json
import re
from pathlib import Path
from typing import Any

import yaml

from tuner.system.errors import InputError
from tuner.system.files import digest

MAX_BYTES = 1_000_000
MAX_VALUES = 100_000


class _Loader(yaml.SafeLoader):
    def construct_document(self, node: yaml.Node) -> Any:
        _check_nodes(node)
        return super().construct_document(node)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


_INT, _FLOAT = "tag:yaml.org,2002:int", "tag:yaml.org,2002:float"
_Loader.yaml_implicit_resolvers = {
    first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":bool", ":null", ":merge"))]
    for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
}
for _class in (_Loader, _Dumper):
    for _tag, _pattern in ((_INT, r"[-+]?\d+$"), (_FLOAT, r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$")):
        _class.add_implicit_resolver(_tag, re.compile(_pattern), list("-+.0123456789"))
_Loader.add_constructor(_INT, lambda _, node: int(node.value))


def _check_nodes(root: yaml.Node) -> None:
    pending, seen = [root], 0
    while pending:
        node = pending.pop()
        if isinstance(node, yaml.SequenceNode):
            pending += node.value
        elif isinstance(node, yaml.MappingNode):
            names = set()
            for key, value in node.value:
                if not isinstance(key, yaml.ScalarNode):
                    raise yaml.MarkedYAMLError(problem="a key must be a plain name", problem_mark=key.start_mark)
                if key.value in names:
                    raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
                names.add(key.value)
                pending.append(value)
        if (seen := seen + 1) + len(pending) > MAX_VALUES:
            raise yaml.YAMLError(f"it expands to more than the limit of {MAX_VALUES:,} values")


def parse_yaml(text: bytes | str, source: object) -> Any:
    """The value of a text. A fault names `source` and the line."""
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        hint = " YAML takes spaces, not tabs." if "'\\t'" in str(error.problem) else ""
        if error.problem_mark and "\u00a0" in (error.problem_mark.buffer or ""):
            hint += " The file has non-breaking spaces, as text from a web page does. Replace them with plain ones."
        raise InputError(f"{source}: {line}{error.problem}.{hint}") from None
    except yaml.reader.ReaderError as error:
        raise InputError(f"{source}: this is not UTF-8 text ({error.reason}). Save it as UTF-8.") from None
    except RecursionError:
        raise InputError(f"{source}: it is nested too deeply.") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{source}: {error}.") from None


def read_yaml(path: Path) -> dict[str, Any]:
    """The keys and values of a file."""
    try:
        with path.open("rb") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    if len(text) > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of 1 MB for a YAML file.")
    content = parse_yaml(text, path)
    if not isinstance(content, dict):
        found = "is empty" if content is None else f"holds {str(content)[:40]!r}"
        raise InputError(f"{path}: expected `key: value` lines, but the file {found}.")
    return content


def values_digest(content: Any) -> str:
    """A checksum of what a file says, whatever its comments, layout and order."""
    return digest(json.dumps(content, sort_keys=True, default=str).encode())


def dump_yaml(content: Any) -> str:
    """Text that `parse_yaml` reads back as the same value."""
    return yaml.dump(content, Dumper=_Dumper, sort_keys=False, default_flow_style=None, width=120, allow_unicode=True)

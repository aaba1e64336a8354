"""Users' own modules. A recipe holds only names, which are looked up in the plug-ins that this call was given."""

import ast
import importlib.util
import inspect
import os
import sys
import tempfile
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any, Self

from tuner.system.errors import InputError, RunError, listing, unknown
from tuner.system.files import digest, write_file

PluginName = str | Path | ModuleType


class UserCodeError(RunError):
    """A plug-in raised an exception, or returned what it should not."""


@dataclass(frozen=True)
class Plugin:
    """One plug-in, with the content of its own files as they were when it was named."""

    name: str
    """As the user gave it."""
    root: Path
    """The folder that its imports start from."""
    entry: str
    files: dict[str, bytes]
    """The entry, and the modules below `root` that it imports, by relative path."""

    @classmethod
    def located(cls, name: PluginName) -> Self:
        """Find a file or a module, and read it. None of its code runs."""
        if not isinstance(name, str | Path):
            module = name if isinstance(name, ModuleType) else inspect.getmodule(name)
            if not (file := getattr(module, "__file__", None)):
                raise InputError(
                    f"A plug-in must be a file or a module in one, which workers can read, but it is {name}."
                )
            return cls.located(file)
        path = Path(name).expanduser().absolute()
        path = path / "__init__.py" if path.is_dir() else path
        places = _file_places(path) if path.is_file() else [_module_place(str(name))]
        readings = (cls(str(name), root, entry, _with_its_imports(root, entry)) for root, entry in places)
        return max(readings, key=lambda plugin: sum(not file.endswith("__init__.py") for file in plugin.files))

    @property
    def checksum(self) -> str:
        """Of its files' content, wherever they lie."""
        return digest(str(sorted(map(digest, self.files.values()))).encode())

    def copied_to(self, folder: Path) -> Self:
        """Write its files below another root."""
        for name, content in self.files.items():
            write_file(folder / name, content)
        return replace(self, root=folder.absolute())

    def load(self) -> ModuleType:
        """Run it. A worker that does not find the same files at the same place runs a copy."""
        is_here = all(_content(self.root / name) == content for name, content in self.files.items())
        root = self.root if is_here else self.copied_to(Path(tempfile.mkdtemp(prefix="tuner-plugin-"))).root
        package = ".".join(Path(self.entry).parent.parts)
        module = ModuleType(f"tuner_plugin_{self.checksum}")
        module.__file__, module.__package__ = str(root / self.entry), package
        sys.modules[module.__name__] = module
        with _importing_from(root, self.files):
            exec(compile(self.files[self.entry], module.__file__, "exec"), vars(module))
        return module


class Plugins:
    """The plug-ins of one call. None is read or run until a name is looked up."""

    def __init__(self, names: Iterable[PluginName | Plugin] = ()) -> None:
        self._names = list(names)

    @classmethod
    def given(cls, names: Iterable[PluginName] | PluginName | None) -> Self:
        """Those that the user named, or else those in `TUNER_PLUGINS`."""
        if isinstance(names, PluginName):
            return cls([names])
        return cls(list(names or ()) or filter(None, os.environ.get("TUNER_PLUGINS", "").split(os.pathsep)))

    @cached_property
    def located(self) -> list[Plugin]:
        """Each plug-in, read but not run."""
        return [name if isinstance(name, Plugin) else Plugin.located(name) for name in self._names]

    def find(self, name: str, what: str, builtin: Iterable[str] = ()) -> Any:
        """What a plug-in defines under this name. `what` and the `builtin` names are for the message if none does."""
        return vars(self._provider(name, what, builtin)[1])[name]

    def sources(self, names: Iterable[str]) -> dict[str, dict[str, str]]:
        """For each name, the file and the checksum of the plug-in that defines it."""
        providers = {name: self._provider(name, "name", ())[0] for name in sorted(names)}
        return {name: {"file": plugin.entry, "checksum": plugin.checksum} for name, plugin in providers.items()}

    def changed_since(self, recorded: Mapping[str, Mapping[str, str]]) -> list[str]:
        """The plug-ins that differ from recorded `sources`. One that is missing is refused."""
        if recorded and not self._names:
            files = listing(dict.fromkeys(source["file"] for source in recorded.values()))
            raise InputError(f"This needs {listing(recorded)}, from the plug-in {files}. Give its place with --plugin.")
        now = self.sources(recorded)
        return sorted({now[name]["file"] for name in recorded if now[name]["checksum"] != recorded[name]["checksum"]})

    def owns(self, filename: str) -> bool:
        """Whether a source file is one of a plug-in's own."""
        return any(
            filename.endswith(os.sep + name) and _content(Path(filename)) == content
            for plugin in self.located
            for name, content in plugin.files.items()
        )

    def explain(self, error: BaseException) -> str:
        """An exception in one line, with the last line of the user's own code that led to it."""
        what = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
        if isinstance(error, SyntaxError):
            return f"{error.filename}, line {error.lineno}: {(error.text or '').strip()}\n  SyntaxError: {error.msg}"
        for frame in reversed(traceback.extract_tb(error.__traceback__)):
            if self.owns(frame.filename):
                return f"{frame.filename}, line {frame.lineno}: {frame.line}\n  {what}"
        return what

    @contextmanager
    def blamed(self, *passing: type[BaseException]) -> Iterator[None]:
        """Turn what the user's code raises into a `UserCodeError`, except for the kinds in `passing`."""
        try:
            yield
        except (Exception, SystemExit) as error:
            if isinstance(error, (UserCodeError, *passing)):
                raise
            raise UserCodeError(self.explain(error)) from error

    @cached_property
    def _loaded(self) -> list[tuple[Plugin, ModuleType]]:
        plugins = self.located
        try:
            return [(plugin, plugin.load()) for plugin in plugins]
        except (Exception, SystemExit) as error:
            raise InputError(f"A plug-in could not be imported. {self.explain(error)}") from None

    def _provider(self, name: str, what: str, builtin: Iterable[str]) -> tuple[Plugin, ModuleType]:
        found = {id(vars(module)[name]): (plugin, module) for plugin, module in self._loaded if name in vars(module)}
        if len({plugin.checksum for plugin, _ in found.values()}) > 1:
            raise InputError(
                f"{name} is defined by more than one plug-in: {listing(p.name for p, _ in found.values())}."
            )
        if found:
            return next(iter(found.values()))
        own = (key for _, module in self._loaded for key, value in vars(module).items() if callable(value))
        advice = "" if self._names else " If it is your own, give the file that defines it with --plugin."
        raise InputError(unknown(what, name, [*builtin, *(key for key in own if not key.startswith("_"))]) + advice)


NO_PLUGINS = Plugins()


def options_for(recorded: Mapping[str, Mapping[str, str]]) -> list[str]:
    """The `--plugin` options for recorded `sources`, as they would be typed in the plug-ins' own folder."""
    return [f"--plugin={file}" for file in dict.fromkeys(source["file"] for source in recorded.values())]


@contextmanager
def _importing_from(root: Path, files: Iterable[str]) -> Iterator[None]:
    """Import these files afresh: a module of the same name may be another plug-in's, or from before an edit."""
    names = [file.removesuffix(".py").removesuffix("/__init__").replace("/", ".") for file in files]
    hidden = {name: sys.modules.pop(name) for name in names if name in sys.modules and not _is_a_library(name)}
    writes_none, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    sys.path.insert(0, str(root))
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.modules.update(hidden)
        sys.dont_write_bytecode = writes_none
        sys.path.remove(str(root))
        if str(root) not in sys.path:  # For imports inside functions. At the end, it hides no other module.
            sys.path.append(str(root))


def _is_a_library(name: str) -> bool:
    is_installed = "-packages" in str(getattr(sys.modules[name], "__file__", ""))
    return is_installed or name.partition(".")[0] in sys.stdlib_module_names


def _file_places(path: Path) -> list[tuple[Path, str]]:
    """A file may import its neighbours as a script does, or as a member of its package."""
    root = next(folder for folder in path.parents if not (folder / "__init__.py").exists())
    return list(dict.fromkeys([(root, str(path.relative_to(root))), (path.parent, path.name)]))


def _content(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


def _module_place(name: str) -> tuple[Path, str]:
    """The folder that a module is imported from, and its file below that. The working folder is searched too."""
    parts = name.split(".")
    if all(part.isidentifier() for part in parts) and parts[-1] != "py":
        spec = PathFinder.find_spec(parts[0], [str(Path.cwd())]) or importlib.util.find_spec(parts[0])
        for place in (spec.submodule_search_locations or [spec.origin or ""]) if spec else []:
            for entry in _candidates(parts):
                if (Path(place).parent / entry).is_file():
                    return Path(place).parent, entry
    raise InputError(f"The plug-in {name} is neither a file nor a module that can be imported.")


def _candidates(parts: Iterable[str]) -> tuple[str, str]:
    stem = "/".join(parts)
    return f"{stem}.py", f"{stem}/__init__.py"


def _with_its_imports(root: Path, entry: str) -> dict[str, bytes]:
    """Beside an installed package lie all the others, so there only its own modules count."""
    own = Path(entry).parts[0] if root.name.endswith("-packages") else ""
    files: dict[str, bytes] = {}
    pending = [entry]
    while pending:
        name = pending.pop()
        if name not in files and name.startswith(own) and not name.startswith("tuner/") and (root / name).is_file():
            files[name] = (root / name).read_bytes()
            for parts in _imports(files[name], Path(name).parent.parts):
                pending += [each for end in range(len(parts)) for each in _candidates(parts[: end + 1])]
    return files


def _imports(source: bytes, package: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    yield package
    with suppress(SyntaxError, ValueError):  # Running it will name the line.
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                yield from (tuple(alias.name.split(".")) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                start = package[: len(package) + 1 - node.level] if node.level else ()
                module = (*start, *node.module.split(".")) if node.module else start
                yield from ((*module, alias.name) for alias in node.names)

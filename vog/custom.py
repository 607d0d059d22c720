"""A user's own model, loss, detector or encoder: `FILE.py:Name` or `package.module:Name`, with settings.

Code is known by its SHA-256. It runs only once this process has been given it, by `pin`, or has been told to
trust the copy that a run or a store keeps, by `trusting`.
"""

import hashlib
import importlib
import importlib.util
import inspect
import linecache
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any

from vog import documents, files
from vog.errors import UserError

Part = dict[str, Any]  # `use`, once it is pinned `sha256`, and its own settings
NAME = re.compile(r"(?P<module>.+\.py|[^\W\d]\w*(?:\.\w+)*):(?P<attribute>[^\W\d]\w*)")
_RELATIVE = re.compile(r"[^/~:][^:]*\.py:\w+")
MAX_BYTES = 1 << 20

_given: dict[str, str] = {}  # by SHA-256: a file's source, or nothing for a package
_trusts = ContextVar("trusts", default=False)


@contextmanager
def trusting(trusts: bool = True) -> Iterator[None]:
    """Runs and stores that are opened in this block may run the code that they hold."""
    before = _trusts.set(trusts)
    try:
        yield
    finally:
        _trusts.reset(before)


class Passport:
    """Pickled with work for Ray, it hands the worker the code that this process may run."""

    def __reduce__(self) -> tuple:
        return _arrive, (dict(_given),)


def _arrive(given: dict[str, str]) -> Passport:
    _given.update(given)
    return Passport()


def _split(part: Part) -> tuple[str, str]:
    if not (match := NAME.fullmatch(use := str(part.get("use")))):
        raise UserError(f"use: {use} is not possible: it must be FILE.py:Name or package.module:Name.")
    return match["module"], match["attribute"]


def _digest(source: str) -> str:
    return hashlib.sha256(source.encode(errors="replace")).hexdigest()


@cache
def _package_digest(package: str) -> str:
    """Of all its Python files, which are not imported for this."""
    if not (spec := importlib.util.find_spec(package)):
        raise UserError(f"The package {package} is not installed. Install it, on each node of a cluster too.")
    folders = map(Path, spec.submodule_search_locations or ())
    paths = [path for folder in folders for path in sorted(folder.rglob("*.py"))]
    paths = paths or [Path(str(spec.origin))] * spec.has_location
    return hashlib.sha256(b"\0".join([package.encode(), *(path.read_bytes() for path in paths)])).hexdigest()


def pin(part: Part) -> Part:
    """Read the code that the user names. The result holds its hash, and not where the file was."""
    if not part or part.get("use", "") is None:
        return {}
    if "sha256" in part:
        return part
    module, attribute = _split(part)
    if module.endswith(".py"):
        source = documents.read_text(files.absolute(module), MAX_BYTES)
        module, digest = module.rpartition("/")[2], _digest(source)
    else:
        source, digest = "", _package_digest(module.partition(".")[0])
    _given[digest] = source
    return part | {"use": f"{module}:{attribute}", "sha256": digest}


def source_of(part: Part) -> str:
    """For a run or a store to keep."""
    if part.get("sha256") not in _given:
        raise UserError(
            f"This needs {part.get('use')}, which is code that a run or a store holds. vog runs that "
            "only on your word. Read it in run.json or manifest.json, and then add --trust-code."
        )
    return _given[part["sha256"]]


def admit(parts: Mapping[str, Part], code: Mapping[str, str]) -> None:
    """Take the copies that a run or a store keeps, if the user trusts them. Each part must be pinned."""
    for kind, part in parts.items():
        if part and "sha256" not in part:
            raise ValueError(f"the {kind} has no hash")
        if part and _trusts.get():
            _given[_digest(code[kind]) if code[kind] else part["sha256"]] = code[kind]


@cache
def _module_from(name: str, source: str) -> ModuleType:
    """Two versions of one file can be in use at once. Tracebacks show the lines of each."""
    module = ModuleType(f"vog_custom_{_digest(source)[:12]}")
    sys.modules[module.__name__] = module  # dataclasses look for it there
    module.__file__ = shown = f"{name} ({_digest(source)[:8]})"
    linecache.cache[shown] = len(source), None, source.splitlines(keepends=True), shown
    exec(compile(source, shown, "exec", dont_inherit=True), vars(module))
    return module


def load(part: Part, *arguments: str) -> Callable[..., Any]:
    """The class or function with its settings filled in. It must also take these `arguments`."""
    (name, attribute), source = _split(part), source_of(part)
    try:
        if name.endswith(".py"):
            module = _module_from(name, source)
        elif _package_digest(name.partition(".")[0]) == part["sha256"]:
            module = importlib.import_module(name)
        else:
            raise UserError(f"The package of {part['use']} has changed. Install the version that was used.")
    except (ImportError, SyntaxError) as error:
        raise UserError(f"{name} cannot be imported: {error}") from None
    if not callable(found := getattr(module, attribute, None)):
        raise UserError(f"{name} has no class or function {attribute}. Check `use`.")
    settings = {key: value for key, value in part.items() if key not in ("use", "sha256")}
    try:
        inspect.signature(found).bind(*arguments, **settings)
    except (TypeError, ValueError) as error:
        call = ", ".join([*arguments, *(f"{key}=..." for key in settings)])
        raise UserError(f"{part['use']} cannot be called as {attribute}({call}): {error}.") from None
    return partial(found, **settings)


def beside(settings: Mapping[str, Any], folder: str) -> dict[str, Any]:
    """Dotted `settings` of a file in `folder`, with the code that they name found from there."""

    def found(key: str, value: Any) -> Any:
        is_new = re.fullmatch(r"custom\.\w+\.use", key) and f"{key[:-3]}sha256" not in settings
        return files.join(folder, value) if is_new and _RELATIVE.fullmatch(str(value)) else value

    return {key: found(key, value) for key, value in settings.items()}

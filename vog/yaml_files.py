"""Read the YAML that users write, within limits, and say on which line a mistake is."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import ConfigKeyError, OmegaConfBaseException

from vog import documents
from vog.errors import UserError

MAX_BYTES, MAX_DEPTH = 1 << 20, 20
MAX_NODES = 10_000  # also OmegaConf's limit once aliases are expanded


def _read(url: str) -> str:
    """No-break spaces and tabs look like YAML's spaces. Among spaces, a tab has no clear depth."""
    text = documents.read_text(url, MAX_BYTES).replace("\xa0", " ")
    return (
        text
        if re.search(r"(?m)^\t* +\S", text)
        else re.sub(r"(?m)^\t+", lambda tabs: "  " * len(tabs[0]), text)
    )


def read_yaml(url: str) -> dict[str, Any]:
    text = _read(url)
    with errors_at(url):
        _check_size(text, url)
        if not isinstance(root := yaml.compose(text, yaml.SafeLoader), yaml.MappingNode):
            raise UserError(f"{url} must hold settings, as lines of `key: value`.")
        settings = cast(dict[str, Any], OmegaConf.to_container(OmegaConf.create(text)))
    if settings.get("base", "") is None:
        raise UserError(f"{place(url, 'base')}: base has no value. Name a recipe, or remove the line.")
    lines: dict[str, int] = {}
    for key, line in _keys(root):
        if key in lines:  # once with dots, and once nested
            raise UserError(f"{url}, line {line}: {key} is also set on line {lines[key]}. Keep one.")
        if key.count(".") > MAX_DEPTH:
            raise UserError(f"{url}, line {line} is past the limit of {MAX_DEPTH} levels of nesting.")
        lines[key] = line
    return settings


def _check_size(text: str, url: str) -> None:
    """From the parser's events, since building a tree recurses."""
    depth = nodes = 0
    for event in yaml.parse(text, yaml.SafeLoader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        nodes += isinstance(event, yaml.NodeEvent)
        if depth > MAX_DEPTH or nodes > MAX_NODES:
            limit = f"{MAX_DEPTH} levels of nesting" if depth > MAX_DEPTH else f"{MAX_NODES:,} entries"
            raise UserError(
                f"{url}, line {cast(Any, event).start_mark.line + 1} is past the limit of {limit}."
            )


def _keys(node: yaml.Node | None, prefix: str = "") -> Iterator[tuple[str, int]]:
    """Each dotted key, with its line."""
    for key, value in node.value if isinstance(node, yaml.MappingNode) else ():
        yield f"{prefix}{key.value}", key.start_mark.line + 1
        yield from _keys(value, f"{prefix}{key.value}.")


def place(source: str, key: str | None) -> str:
    """`source`, and the line of `key` if it is a file that sets it."""
    if not key or "=" in source.rpartition("/")[2] or not source.lower().endswith((".yaml", ".yml")):
        return source
    keys = _keys(yaml.compose(_read(source), yaml.SafeLoader))
    return next((f"{source}, line {line}" for name, line in keys if f".{key}." in f".{name}."), source)


@contextmanager
def errors_at(source: str) -> Iterator[None]:
    try:
        yield
    except OmegaConfBaseException as error:
        key, cause = getattr(error, "full_key", None), str(error).splitlines()[0]
        cause = "There is no such setting." if isinstance(error, ConfigKeyError) else cause
        refusal = f"the setting {key} is refused. " if key else ""
        raise UserError(f"{place(source, key)}: {refusal}{cause}") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        cause = str(error.problem).partition(". See ")[0]
        advice = " Indent with spaces." if "\\t" in cause else ""
        raise UserError(f"{source}{line} is not valid YAML: {cause}.{advice}") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise UserError(f"{source} is not valid YAML: {' '.join(str(error).split())}") from None


def refuse_interpolation(text: str, source: str) -> None:
    # It could copy a secret from the environment into a run's files.
    if "${" in text or "???" in text:
        raise UserError(f"{source}: ${{...}} and ??? are not supported. Write the value itself.")

"""Fill the typed settings from YAML recipes and `key.sub=value` overrides."""

import os
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from vog import custom, files
from vog.config import Config
from vog.errors import UserError
from vog.rules import ImpossibleSetting, validated
from vog.yaml_files import errors_at, place, read_yaml, refuse_interpolation

Layer = tuple[str, dict[str, Any]]  # where some settings are from, and those settings
MAX_BASES = 50
SWEEP_KEYS = {"rows", "columns", "grid", "random", "seeds", "thresholds"}

# The wheel holds the recipes inside the package, and a checkout beside it.
_PACKAGE = Path(__file__).parent
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def names() -> list[str]:
    return sorted(str(path.relative_to(CONFIGS).with_suffix("")) for path in CONFIGS.rglob("*.yaml"))


def locate(recipe: files.Location, folder: str = ".") -> str:
    recipe = os.fspath(recipe)
    if recipe.lower() in names():
        return str(CONFIGS / f"{recipe.lower()}.yaml")
    relative = files.is_local(recipe) and not recipe.startswith(("/", "~"))
    url = files.absolute(files.join(folder, recipe) if relative else recipe)
    if not recipe.lower().endswith((".yaml", ".yml")) or not files.exists(url):
        raise UserError(f"There is no recipe {recipe!r}. Give a .yaml file or one of: {', '.join(names())}.")
    return url


def dotted(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """{a: {b: 1}} -> {a.b: 1}"""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        name = f"{prefix}{key}"
        flat |= dotted(value, f"{name}.") if value and isinstance(value, dict) else {name: value}
    return flat


def _nested(settings: dict[str, Any]) -> dict[str, Any]:
    """{a.b: 1} -> {a: {b: 1}}"""
    parts: dict[str, Any] = {}
    for key, value in dotted(settings).items():
        first, dot, rest = key.partition(".")
        if not dot:
            parts[first] = parts.get(first, {}) if value == {} else value
        elif isinstance(parts.setdefault(first, {}), dict):
            parts[first][rest] = value
    return {key: _nested(value) if isinstance(value, dict) else value for key, value in parts.items()}


def _layers(url: str, opened: Iterator[int] | None = None) -> list[Layer]:
    """A recipe's bases, and then the recipe."""
    if next(opened := opened or count()) > MAX_BASES:
        raise UserError(f"{url} is its own base, or one of over {MAX_BASES}. Shorten `base:`.")
    settings = read_yaml(url)
    if sweeps := settings.keys() & SWEEP_KEYS:
        raise UserError(f"{url} has `{min(sweeps)}`, so it is a sweep and not a recipe. Use `vog sweep`.")
    bases = settings.pop("base", [])
    layers = []
    for base in bases if isinstance(bases, list) else [bases]:
        layers += _layers(locate(str(base), url.rpartition("/")[0]), opened)
    return [*layers, (url, settings)]


def _merge(layers: list[Layer], overrides: Sequence[str]) -> Config:
    merged: DictConfig = OmegaConf.structured(Config)
    for source, settings in layers:
        refuse_interpolation(str(settings), source)
        with errors_at(source):
            merged.merge_with(_nested(custom.beside(dotted(settings), source.rpartition("/")[0] or ".")))
    for override in overrides:
        refuse_interpolation(override, override)
        if not override.partition("=")[2]:
            raise UserError(f"{override} has no value. Write key.sub=value.")
        with errors_at(override):
            merged.merge_with(OmegaConf.from_dotlist([override]))
    try:
        with errors_at("The settings"):
            return validated(Config, OmegaConf.to_container(merged))
    except ImpossibleSetting as error:
        sources = [source for source, settings in layers if error.key in dotted(settings)]
        if not sources or any(override.startswith(error.key) for override in overrides):
            raise
        raise UserError(f"{place(sources[-1], error.key)}: {error}") from None


def load_config(recipe: files.Location, overrides: Sequence[str] = ()) -> Config:
    """`recipe` is a YAML file, or a name under configs/. Its `base:` names recipes to merge first."""
    return _merge(_layers(locate(recipe)), overrides)


def combine(recipes: Sequence[str | dict[str, Any]], overrides: Sequence[str], source: str) -> Config:
    """Merge recipes and settings in turn. `source` is the file that names them."""
    layers = []
    for recipe in recipes:
        folder = source.rpartition("/")[0]
        layers += _layers(locate(recipe, folder)) if isinstance(recipe, str) else [(source, recipe)]
    return _merge(layers, overrides)


def from_dict(settings: dict[str, Any], overrides: Sequence[str] = ()) -> Config:
    return _merge([("The settings", settings)], overrides)

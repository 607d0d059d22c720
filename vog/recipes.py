"""Fill the typed settings from YAML recipes and `key.sub=value` overrides."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import yaml
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from vog import files
from vog.config import Config
from vog.errors import UserError

# The wheel holds the recipes inside the package, and a checkout beside it.
_PACKAGE = Path(__file__).parent
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def names() -> list[str]:
    return sorted(str(path.relative_to(CONFIGS).with_suffix("")) for path in CONFIGS.rglob("*.yaml"))


def locate(recipe: str, folder: str = ".") -> str:
    if recipe in names():
        return str(CONFIGS / f"{recipe}.yaml")
    relative = files.is_local(recipe) and not recipe.startswith(("/", "~"))
    url = files.absolute(files.join(folder, recipe) if relative else recipe)
    if not recipe.lower().endswith((".yaml", ".yml")) or not files.exists(url):
        raise UserError(f"There is no recipe {recipe!r}. Give a .yaml file or one of: {', '.join(names())}.")
    return url


@contextmanager
def blaming(source: str) -> Iterator[None]:
    try:
        yield
    except OmegaConfBaseException as error:
        key, cause = getattr(error, "full_key", None), str(error).splitlines()[0]
        raise UserError(f"{source}: {f'the setting {key} is refused. ' if key else ''}{cause}") from None
    except yaml.YAMLError as error:
        raise UserError(f"{source} is not valid YAML: {' '.join(str(error).split())}") from None


def refuse_interpolation(text: str, source: str) -> None:
    # It could copy a secret from the environment into a run's files.
    if "${" in text or "???" in text:
        raise UserError(f"{source}: ${{...}} and ??? are not supported. Write the value itself.")


def read_yaml(recipe: str) -> dict[str, Any]:
    url = locate(recipe)
    text = files.read_text(url)
    with blaming(url):
        if not isinstance(yaml.compose(text, yaml.SafeLoader), yaml.MappingNode):
            raise UserError(f"{url} must hold settings, as lines of `key: value`.")
        return cast(dict[str, Any], OmegaConf.to_container(OmegaConf.create(text)))


def _layers(url: str, children: tuple[str, ...] = ()) -> list[tuple[str, dict[str, Any]]]:
    """A recipe's bases, and then the recipe."""
    if url in children:
        raise UserError(f"{url} is its own base. Remove the circle from `base:`.")
    settings = read_yaml(url)
    bases = settings.pop("base", [])
    layers = []
    for base in bases if isinstance(bases, list) else [bases]:
        layers += _layers(locate(str(base), url.rpartition("/")[0]), (*children, url))
    return [*layers, (url, settings)]


def _merge(layers: list[tuple[str, dict[str, Any]]], overrides: Sequence[str]) -> Config:
    merged: DictConfig = OmegaConf.structured(Config)
    for source, settings in layers:
        refuse_interpolation(str(settings), source)
        with blaming(source):
            merged.merge_with(settings)
    for override in overrides:
        refuse_interpolation(override, override)
        if not override.partition("=")[2]:
            raise UserError(f"{override} has no value. Write key.sub=value.")
        with blaming(override):
            merged.merge_with(OmegaConf.from_dotlist([override]))
    with blaming("The settings"):
        return cast(Config, OmegaConf.to_object(merged))


def load_config(recipe: str, overrides: Sequence[str] = ()) -> Config:
    """`recipe` is a YAML file, or a name under configs/. Its `base:` names recipes to merge first."""
    return _merge(_layers(locate(recipe)), overrides)


def combine(recipes: Sequence[str | dict[str, Any]], overrides: Sequence[str], source: str) -> Config:
    """Merge recipes and nested settings in turn. `source` is the file that names them."""
    layers = []
    for recipe in recipes:
        folder = source.rpartition("/")[0]
        layers += _layers(locate(recipe, folder)) if isinstance(recipe, str) else [(source, recipe)]
    return _merge(layers, overrides)


def from_dict(settings: dict[str, Any], overrides: Sequence[str] = ()) -> Config:
    return _merge([("The settings", settings)], overrides)

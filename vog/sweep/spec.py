"""A sweep file, and the rows that it stands for."""

import itertools
import math
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np
from omegaconf import OmegaConf
from pydantic import BeforeValidator

from vog import yaml_files
from vog.config import Seed, Share
from vog.errors import UserError
from vog.evaluation.metrics import FIGURES, METRICS
from vog.recipes import SWEEP_KEYS, dotted
from vog.rules import ImpossibleSetting, one_of, rule, validated, within

MAX_TRIALS, MAX_THRESHOLDS = 2000, 1000
SOME = rule(lambda values: isinstance(values, list) and values, "a list of at least one value")
DIFFERENT = rule(lambda values: len(set(values)) == len(values), "a list of different values")
FEW = rule(lambda values: len(values) <= MAX_THRESHOLDS, f"at most {MAX_THRESHOLDS} values")
RECIPES = rule(lambda names: all(isinstance(name, str) for name in names), "one recipe, or a list of them")


@dataclass
class Asha:
    grace: Annotated[int, within(1, 10**6)] = 1  # epochs before the first comparison
    # One trial in this many goes on, for this many times the epochs.
    reduction: Annotated[int, within(2, MAX_TRIALS)] = 2


@dataclass
class Spec:
    base: Annotated[Any, BeforeValidator(lambda base: base if isinstance(base, list) else [base]), RECIPES]
    title: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    store: str | None = None
    rows: Annotated[list[Any], SOME] = field(default_factory=lambda: [{}])
    grid: Annotated[dict[str, Annotated[Any, SOME]], BeforeValidator(dotted)] = field(default_factory=dict)
    random: dict[str, Any] = field(default_factory=dict)
    samples: Annotated[int, within(1, MAX_TRIALS)] = 1
    columns: Annotated[list[Any], SOME] = field(default_factory=lambda: [{}])
    seeds: Annotated[list[Seed], SOME, DIFFERENT] = field(default_factory=lambda: [0])
    thresholds: Annotated[list[Share], FEW] = field(default_factory=list)
    choose_by: Annotated[str, one_of(*FIGURES)] = "paper.acc"
    split: Annotated[str, one_of("val", "test")] = "val"
    asha: Asha | None = None


@dataclass
class Heading:
    """A row or a column of the table. A cell is trained and evaluated as both of its headings say."""

    name: str
    settings: dict[str, Any]  # by dotted key
    recipe: str | None = None
    store: str | None = None
    eval_store: str | None = None
    metrics: list[str] = field(default_factory=lambda: ["acc", "vacc", "cons", "sacc"])


def read_spec(url: str, seeds: list[int] | None = None) -> Spec:
    written = yaml_files.read_yaml(url) | ({"seeds": seeds} if seeds else {})
    yaml_files.refuse_interpolation(str(written), url)
    if not written.keys() & SWEEP_KEYS:
        raise UserError(f"{url} varies nothing. A sweep file has `base:` and `grid:`, `rows:` or `random:`.")
    for key, default in vars(Spec(None)).items():
        if isinstance(default, dict | list) and not isinstance(written.get(key, default), type(default)):
            raise UserError(
                f"{url}: `{key}` must be {'[a, list]' if isinstance(default, list) else '{key: value}'}."
            )
    try:
        with yaml_files.errors_at(url):
            typed = OmegaConf.merge(OmegaConf.structured(Spec), written)
            spec = validated(Spec, OmegaConf.to_container(typed, throw_on_missing=True))
    except ImpossibleSetting as error:
        raise UserError(f"{yaml_files.place(url, error.key)}: {error}") from None
    if spec.samples > 1 and not spec.random:
        raise UserError(f"{url}: `samples` counts the draws from `random`: give both, or neither.")
    lists = [spec.rows, spec.columns, spec.seeds, *spec.grid.values()]
    if spec.samples * math.prod(map(len, lists)) > MAX_TRIALS:
        raise UserError(f"{url}: it has more than {MAX_TRIALS} trials. Split it up.")
    if spec.asha and len(spec.columns) > 1:
        raise UserError(f"{url}: asha would compare different columns. Sweep one column at a time.")
    spec.thresholds = sorted(set(spec.thresholds))
    return spec


def columns_of(spec: Spec, url: str) -> list[Heading]:
    return [_heading(entry, f"{url}, column {n}", "metrics") for n, entry in enumerate(spec.columns, 1)]


def rows_of(spec: Spec, url: str) -> list[Heading]:
    """Each listed row, at each point of the grid, with each random draw."""
    listed = [_heading(entry, f"{url}, row {n}") for n, entry in enumerate(spec.rows, 1)]
    points = [dict(zip(spec.grid, values, strict=True)) for values in itertools.product(*spec.grid.values())]
    rng = np.random.default_rng(0)  # the same draws in every run, so that a sweep can resume and grow
    draws = [
        {key: _draw(rng, law, f"{url}: random.{key}") for key, law in spec.random.items()}
        for _ in range(spec.samples)
    ]
    rows = []
    for row, point, draw in itertools.product(listed, points, draws):
        if twice := (row.settings.keys() & (point | draw).keys()) | (point.keys() & draw.keys()):
            raise UserError(f"{url}: {min(twice)} is in two of rows, grid and random. Keep it in one.")
        name = " ".join(filter(None, [row.name, _describe(point | draw)])) or " ".join(spec.base)
        rows.append(Heading(**vars(row) | {"name": name, "settings": row.settings | point | draw}))
    return rows


def _describe(settings: dict[str, Any]) -> str:
    return " ".join(f"{key.removeprefix('model.')}={value}" for key, value in settings.items())


def _heading(entry: Any, where: str, *extra: str) -> Heading:
    if not isinstance(entry, dict):
        raise UserError(f"{where} must be written like {{name: Deep, model.objects.layers: 3}}.")
    own = {key: entry[key] for key in ("name", "recipe", "store", "eval_store", *extra) if key in entry}
    settings = dotted({key: value for key, value in entry.items() if key not in own})
    texts = {key: str(value) for key, value in own.items() if key != "metrics"}
    name = texts.pop("name", None) or " ".join([*texts.values(), _describe(settings)])
    heading = Heading(
        " ".join(name.split()), settings, texts.get("recipe"), texts.get("store"), texts.get("eval_store")
    )
    heading.metrics = own.get("metrics", heading.metrics)
    known = (*METRICS, "top1")
    if not (
        isinstance(heading.metrics, list) and heading.metrics and all(m in known for m in heading.metrics)
    ):
        raise UserError(f"{where}: `metrics` must list some of {', '.join(known)}.")
    return heading


def _draw(rng: np.random.Generator, law: Any, where: str) -> Any:
    ((kind, values),) = law.items() if isinstance(law, dict) and len(law) == 1 else [(None, None)]
    if isinstance(values, list):
        if kind == "choice" and values:
            return values[rng.integers(len(values))]
        if len(values) == 2 and all(type(x) in (int, float) and abs(x) < 2**32 for x in values):
            low, high = sorted(values)
            if kind == "int" and type(low) is type(high) is int:
                return int(rng.integers(low, high + 1))
            if kind == "uniform":
                return float(f"{rng.uniform(low, high):.3g}")
            if kind == "log" and low > 0:
                return float(f"{low * (high / low) ** rng.random():.3g}")
    raise UserError(
        f"{where} must be {{uniform: [low, high]}}, {{log: [low, high]}} above 0, {{int: [low, high]}} "
        "or {choice: [a, b, ...]}."
    )

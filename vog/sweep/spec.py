"""A sweep file, and the rows that it stands for."""

import itertools
import math
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
from omegaconf import OmegaConf

from vog import yaml_files
from vog.errors import UserError
from vog.evaluation.metrics import FIGURES, METRICS
from vog.recipes import SWEEP_KEYS, dotted

MAX_TRIALS, MAX_THRESHOLDS = 2000, 1000


@dataclass
class Asha:
    grace: int = 1  # epochs before the first comparison
    reduction: int = 2  # one trial in this many goes on, for this many times the epochs


@dataclass
class Spec:
    base: Any  # a recipe, or a list of them
    title: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    store: str | None = None
    rows: list[Any] = field(default_factory=lambda: [{}])
    grid: dict[str, Any] = field(default_factory=dict)
    random: dict[str, Any] = field(default_factory=dict)
    samples: int = 1
    columns: list[Any] = field(default_factory=lambda: [{}])
    seeds: list[int] = field(default_factory=lambda: [0])
    thresholds: list[float] = field(default_factory=list)
    choose_by: str = "paper.acc"
    split: str = "val"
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
    with yaml_files.blaming(url):
        spec = cast(Spec, OmegaConf.to_object(OmegaConf.merge(OmegaConf.structured(Spec), written)))
    spec.base = spec.base if isinstance(spec.base, list) else [spec.base]
    spec.grid = dotted(spec.grid)
    lists = [spec.rows, spec.columns, spec.seeds, *spec.grid.values()]

    def require(holds: object, rule: str) -> None:
        if not holds:
            raise UserError(f"{url}: {rule}.")

    require(all(isinstance(base, str) for base in spec.base), "`base` must name a recipe, or list several")
    require(
        all(isinstance(x, list) and x for x in lists),
        "rows, columns, seeds and each entry of grid must list at least one value",
    )
    require(
        len(set(spec.seeds)) == len(spec.seeds) and all(type(seed) is int for seed in spec.seeds),
        "seeds must be different whole numbers",
    )
    require(
        spec.samples == 1 or (spec.samples > 1 and spec.random),
        "`samples` counts the draws from `random`: give both, or neither",
    )
    require(
        spec.samples * math.prod(map(len, lists)) <= MAX_TRIALS,
        f"it has more than {MAX_TRIALS} trials. Split it up",
    )
    require(
        len(spec.thresholds) <= MAX_THRESHOLDS
        and all(type(t) is float and 0 <= t < 1 for t in spec.thresholds),
        f"give at most {MAX_THRESHOLDS} thresholds, each from 0 to below 1",
    )
    require(spec.choose_by in FIGURES, f"choose_by must be one of {', '.join(FIGURES)}")
    require(spec.split in ("val", "test"), "split must be val or test")
    if spec.asha:
        require(
            spec.asha.grace >= 1 and spec.asha.reduction >= 2,
            "asha needs a grace of 1 or more and a reduction of 2 or more",
        )
        require(
            len(spec.columns) == 1,
            "asha would compare the trials of different columns. Sweep one column at a time",
        )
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

"""Turn a sweep file into the cells of its table, and the runs that they need. No work starts before this."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field, replace
from pathlib import PurePosixPath
from typing import Any

from vog import custom, files, recipes
from vog.config import Config
from vog.data.store import Store
from vog.errors import UserError
from vog.files import Location
from vog.recipes import dotted
from vog.run import BEST, Run, as_used, with_code
from vog.sweep.spec import Heading, Spec, columns_of, read_spec, rows_of
from vog.training.checkpoint import FREE_SETTINGS


def fingerprint(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:12]


@dataclass
class Training:
    """An ordinary run. Its folder is named after its settings and store, so equal ones are the same."""

    url: str
    config: Config
    store_url: str
    store_id: str
    passport: custom.Passport = field(default_factory=custom.Passport, compare=False)

    def history(self) -> list[dict[str, Any]]:
        """The validation figures of each epoch so far. Without its best weights, a run has to start again."""
        return (Run.open(self.url).validations or []) if files.exists(files.join(self.url, BEST)) else []


@dataclass
class Cell:
    row: int
    column: int
    settings: dict[str, Any]  # those that its headings give
    config: Config  # as evaluated, with the first seed
    store: Store
    eval_store: Store
    trainings: list[Training]  # one for each seed


@dataclass
class SweepPlan:
    name: str
    out: str
    spec: Spec
    rows: list[Heading]
    columns: list[Heading]
    cells: list[Cell]
    notes: list[str]  # where the cells are not as the file says

    @property
    def trainings(self) -> list[Training]:
        return list({training.url: training for cell in self.cells for training in cell.trainings}.values())

    def label(self, cell: Cell) -> str:
        return ", ".join(filter(None, [self.rows[cell.row].name, self.columns[cell.column].name]))


def make_plan(
    file: Location,
    data: Location | Mapping[str, Location],
    out: Location,
    overrides: Sequence[str] = (),
    finish_with: Location | None = None,
    seeds: list[int] | None = None,
) -> SweepPlan:
    url, out = recipes.locate(file), files.absolute(out)
    spec = read_spec(url, seeds)
    rows, columns = rows_of(spec, url), columns_of(spec, url)
    pairs = [(r, c) for r in range(len(rows)) for c in range(len(columns))]
    names = [_store_names(spec, rows[r], columns[c]) for r, c in pairs]
    stores = _open_stores(data, {name for pair in names for name in pair}, url)
    last = [recipes.locate(finish_with)] if finish_with else []

    cells, notes, folders = [], [], _folders(out)
    written: dict[str, tuple[str, str]] = {}  # each cell's final settings -> its own, and its row's name
    for (r, c), (trained_on, scored_on) in zip(pairs, names, strict=True):
        row, column = rows[r], columns[c]
        settings = row.settings | column.settings
        if both := row.settings.keys() & column.settings.keys():
            raise UserError(f"{url}: both a row and a column set {min(both)}. Keep it in one.")
        if "seed" in settings | spec.settings or any(word.startswith("seed=") for word in overrides):
            raise UserError(f"{url}: a sweep takes its seeds from `seeds:` or --seeds, not from `seed`.")
        # A heading's eval.* settings say how to score the run, and leave its training alone.
        scoring = {key: value for key, value in settings.items() if key.startswith("eval.")}
        training = dotted(spec.settings) | {key: settings[key] for key in settings if key not in scoring}
        layers = [*spec.base, *filter(None, [row.recipe, column.recipe]), training]
        config = recipes.combine([*layers, *last], overrides, url)
        evaluated = recipes.combine([*layers, scoring, *last], overrides, url) if scoring else config
        if last or overrides:
            intended, final = (
                dotted(asdict(one)) for one in (recipes.combine([*layers, scoring], (), url), evaluated)
            )
            for heading in row, column:
                undone = [key for key in heading.settings if intended.get(key) != final.get(key)]
                notes += [f"{heading.name}: the command line made {key} {final.get(key)}." for key in undone]
            own = fingerprint(asdict(recipes.combine([*layers, row.settings], (), url)))
            first, name = written.setdefault(
                fingerprint(asdict(evaluated), trained_on, scored_on), (own, row.name)
            )
            if first != own:
                raise UserError(
                    f"{' '.join([*last, *overrides])} undoes what {url} varies: {name!r} and {row.name!r} "
                    "would repeat a cell. Leave that setting to the sweep."
                )
        if spec.thresholds and "eval.threshold" in scoring:
            raise UserError(f"{url} has both `thresholds` and eval.threshold. Keep one.")
        config, unused = as_used(with_code(config), stores[trained_on].layout)
        notes += [f"{row.name}: {note}" for note in unused]
        trainings = [
            _training(replace(config, seed=seed), stores[trained_on], out, folders) for seed in spec.seeds
        ]
        scored = replace(config, seed=spec.seeds[0], eval=evaluated.eval)
        cells.append(Cell(r, c, settings, scored, stores[trained_on], stores[scored_on], trainings))
        for store, split in (
            (stores[trained_on], "val"),
            (stores[scored_on], "val"),
            (stores[scored_on], spec.split),
        ):
            if not len(store.rows(split)):
                raise UserError(
                    f"{store.url} has no {split} query with a box, which {url} needs. Add that split."
                )
    return SweepPlan(PurePosixPath(url).stem, out, spec, rows, columns, cells, list(dict.fromkeys(notes)))


def _identity(config: Config, store_id: str) -> str:
    settings = {key: value for key, value in dotted(asdict(config)).items() if key not in FREE_SETTINGS}
    return fingerprint(settings, store_id)


def _folders(out: str) -> dict[str, str]:
    """The folder of each run in `out`, by its identity, which changes whenever vog gains a setting."""

    def identity(name: str) -> str:
        try:
            run = Run.open(files.join(out, "trials", name))
        except UserError:  # cut off or damaged: its trial says so
            return name
        return _identity(run.config, run.store_id)

    names = files.listdir(files.subfolder(out, "trials"))
    with ThreadPoolExecutor(16) as pool:
        return dict(zip(pool.map(identity, names), names, strict=True))


def _training(config: Config, store: Store, out: str, folders: dict[str, str]) -> Training:
    name = identity = _identity(config, store.id)
    while name in folders.values():  # a folder of that name may hold a run on another store
        name += "+"
    return Training(files.subfolder(out, "trials", folders.get(identity, name)), config, store.url, store.id)


def _store_names(spec: Spec, row: Heading, column: Heading) -> tuple[str, str]:
    trained_on = column.store or row.store or spec.store or ""
    return trained_on, column.eval_store or row.eval_store or trained_on


def _open_stores(data: Location | Mapping[str, Location], needed: set[str], url: str) -> dict[str, Store]:
    given = data if isinstance(data, Mapping) else {"": data}
    if len(needed) == len(given) == 1 and "" in needed | given.keys():
        given = dict(zip(needed, given.values(), strict=True))
    if missing := needed - given.keys():
        if "" in missing:
            raise UserError(f"{url} does not say which store to use. Give one --data, or set `store:` there.")
        flags = " ".join(f"--data {name}=STORE" for name in sorted(needed))
        raise UserError(f"{url} needs a store named {min(missing)}. Give {flags}.")
    return {name: Store(given[name]) for name in needed}

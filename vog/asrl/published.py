"""The paper's figures, in percent, and which of them an evaluation can be compared with.

published.csv holds each experiment once, under the first table that gives it in full ("A4" is the appendix's
Table 4). Table 7's last VAcc is the appendix's 17.33, which the paper misprints as 7.33.
"""

import csv
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vog.config import Config
from vog.recipes import load_config

if TYPE_CHECKING:
    from vog.data.store import Store

EXTRACTOR = {"name": "asrl-release"}  # the same for GT5 and P100, so that a run of one is scored on the other
METRICS = ("acc", "vacc", "cons", "sacc")


def published_rows() -> list[dict[str, str]]:
    return list(csv.DictReader(Path(__file__).with_suffix(".csv").read_text().splitlines()))


def _experiment(config: Config) -> tuple:
    """What the paper varies in training, beside the strategy and the proposals."""
    transformers = [
        (part.layers, part.heads, part.relative_position) if part.layers else None
        for part in (config.model.objects, config.model.multimodal)
    ]
    return *transformers, config.data.clips, config.data.sampling


@cache
def _recipe_experiment(recipe: str) -> tuple:
    return _experiment(load_config(recipe))


def published_row(
    config: Config,
    store: Store,
    strategy: str,
    split: str,
    clips: int = 4,
    sampling: str = "cs",
    proposals: str = "all",
    trained_proposals: int | None = None,
) -> dict[str, Any] | None:
    """The table and figures for a run trained with `config`, or None if the paper has no such experiment.

    `trained_proposals` is the number of proposals a frame in the run's store, if that is another store.
    """
    count = {"all": store.layout.proposals, "gt5": 5}.get(proposals)
    trained = {"all": trained_proposals or store.layout.proposals, "gt5": 5}.get(config.data.proposals)
    if store.layout.extractor != EXTRACTOR or (clips != 4 and strategy != "svsq"):
        return None
    if "labeller" in store.notes:  # its queries are not the paper's
        return None
    wanted = {
        "train_strategy": config.data.strategy,
        "train_proposals": str(trained),
        "strategy": strategy,
        "proposals": str(count),
        "sampling": sampling,
        "split": split,
    }
    for row in published_rows():
        if wanted.items() <= row.items() and _recipe_experiment(row["recipe"]) == _experiment(config):
            return {"table": row["table"]} | {key: float(row[key]) if row[key] else None for key in METRICS}
    return None

import math
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import pytest
from factories import random_store

from vog.asrl.published import EXTRACTOR, published_row, published_rows
from vog.data.schema import Layout
from vog.recipes import load_config, names
from vog.run import LAST, Run
from vog.training.api import train
from vog.training.checkpoint import initial_model

PAPER = sorted({row["recipe"] for row in published_rows()})
NARROW = [f"model.{part}_width=6" for part in ("word", "lstm", "role", "proposal", "segment", "classifier")]


def release_of(proposals):
    return SimpleNamespace(layout=Layout(EXTRACTOR, 10, proposals, 2048, 3072), notes={})


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return random_store(tmp_path_factory.mktemp("store"), clips=10, frames=2, proposals=3)


def test_every_paper_recipe_has_figures_and_the_papers_settings():
    parts = {"paper/base", "paper/p100", "paper/svsq"}
    assert {name for name in names() if name.startswith("paper/")} - parts == set(PAPER)
    for name in PAPER:
        config = load_config(name)
        assert config.released
        assert (config.train.lr, config.train.betas) == (1e-4, [0.9, 0.99])
        assert config.train.batch == (2 if name.endswith("p100") else 4)
        assert config.train.epochs == {2: 20, 3: 13, 4: 10, 5: 8}[config.data.clips]


@pytest.mark.parametrize("name", [*PAPER, "imggrnd", "vidgrnd", "vognet", "vognet-large", "vognet-ddp"])
def test_recipe_trains(name, store, tmp_path):
    result = train(load_config(name, [*NARROW, "train.epochs=1"]), store.url, str(tmp_path))
    run = Run.open(str(tmp_path))
    trained, _ = run.read_checkpoint(LAST)
    assert not trained["classifier.logit.weight"].equal(initial_model(run).classifier.logit.weight)
    assert math.isfinite(result["released"]["acc"])


def test_each_figure_is_found_from_its_recipe_and_is_kept_once():
    assert Counter(row["table"] for row in published_rows())["3"] == 24
    for row in published_rows():
        config = load_config(row["recipe"], [f"data.strategy={row['train_strategy']}"])
        how = {key: row[key] for key in ("strategy", "split", "sampling")}
        store = release_of(int(row["proposals"]))
        found = published_row(config, store, trained_proposals=int(row["train_proposals"]), **how)
        assert (found["table"], found["acc"]) == (row["table"], float(row["acc"]))


def test_the_misprint_is_corrected():
    assert published_row(load_config("paper/vognet-3l6h"), release_of(5), "spat", "val")["vacc"] == 17.33


def test_nothing_is_printed_for_an_experiment_that_the_paper_lacks():
    config, store = load_config("paper/vognet"), release_of(100)
    gt5 = load_config("paper/vognet", ["data.proposals=gt5"])
    assert published_row(gt5, store, "spat", "test", proposals="gt5")["acc"] == 23.11
    assert published_row(config, store, "spat", "test", proposals="gt5") is None
    assert published_row(config, store, "spat", "test", proposals="5") is None
    assert published_row(config, store, "spat", "test", clips=3) is None
    assert published_row(config, store, "spat", "train") is None
    assert (
        published_row(load_config("paper/vognet", ["model.objects.heads=4"]), store, "spat", "test") is None
    )
    store.layout = replace(store.layout, extractor={"name": "other"})
    assert published_row(config, store, "spat", "test") is None

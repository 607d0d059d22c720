from dataclasses import asdict

import pytest

from vog.config import Config
from vog.errors import UserError
from vog.recipes import from_dict, load_config


def test_bases_then_the_recipe_then_overrides(tmp_path):
    (tmp_path / "a.yaml").write_text("seed: 1\ntrain: {epochs: 2, batch: 2, lr: 1e-3}")
    (tmp_path / "b.yaml").write_text("train: {epochs: 3}")
    (tmp_path / "c.yaml").write_text("base: [a.yaml, b.yaml]\ntrain: {batch: 8}", encoding="utf-8-sig")
    config = load_config(str(tmp_path / "c.yaml"), ["seed=5", "data.proposals=20"])
    assert (config.seed, config.data.proposals) == (5, "20")
    assert (config.train.epochs, config.train.batch, config.train.lr) == (3, 8, 1e-3)
    assert from_dict(asdict(config)) == config != Config()


@pytest.mark.parametrize(
    "override",
    [
        "train.epoch=3",
        "train.epochs=many",
        "train.epochs=1.5",
        "train.epochs=0",
        "train.epochs=null",
        "train.epochs=",
        "train.lr=.nan",
        "train=3",
        "train.betas=0.5",
        "train.betas=[0.5",
        "train.betas.x=1",
        "seed.x=1",
        "data.strategy=spot",
        "data.strategy=${oc.env:HOME}",
        "model.objects.relative_position=maybe",
    ],
)
def test_a_bad_override_is_named(override):
    with pytest.raises(UserError, match=override.partition("=")[0]):
        from_dict({}, [override])


@pytest.mark.parametrize(
    "text",
    [
        "",
        "- 1",
        "a: [",
        "trian: {}",
        "seed: 1\nseed: 2",
        "base: r.yaml",
        "train: [1]",
        "1: 2",
        "seed: !!python/name:os.getcwd",
    ],
)
def test_a_bad_recipe_is_named(tmp_path, text):
    (tmp_path / "r.yaml").write_text(text)
    with pytest.raises(UserError, match=r"r\.yaml"):
        load_config(str(tmp_path / "r.yaml"))


def test_a_sweep_is_not_a_recipe():
    with pytest.raises(UserError, match="Use `vog sweep`"):
        load_config("demo-sweep")


def test_an_unknown_name_lists_the_recipes():
    with pytest.raises(UserError, match=r"one of: .*vognet"):
        load_config("vognett")

"""What a released vog stored must open whole. Never make tests/formats/ again: add a version beside it."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

from vog.data.check import check
from vog.data.store import Store
from vog.errors import UserError
from vog.recipes import load_config
from vog.run import Run
from vog.sweep.plan import make_plan
from vog.training.api import evaluate, train

VERSIONS = sorted((Path(__file__).parent / "formats").iterdir())


@pytest.fixture(params=VERSIONS, ids=lambda path: path.name)
def folder(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "copy")


def test_a_stored_run_scores_as_it_did(folder):
    store, run = str(folder / "store"), str(folder / "run")
    assert check(store)["clips"] == 10
    evaluate(run, store, predictions=str(folder / "now.jsonl"))
    now, then = (
        [
            box
            for line in (folder / name).open()
            for role in json.loads(line)["roles"]
            for box in role["boxes"]
        ]
        for name in ("now.jsonl", "predictions.jsonl")
    )
    assert now == [box | {"score": pytest.approx(box["score"], rel=1e-3)} for box in then] != []


def test_a_stored_run_resumes(folder):
    run = Run.open(str(folder / "run"))
    assert run.read_checkpoint("last.safetensors")[1]["step"] == 2
    train(run.config, str(folder / "store"), run.url)
    assert run.read_checkpoint("last.safetensors")[1]["step"] == 4


def test_a_stored_store_trains_todays_recipe(folder):
    result = train(load_config("vognet-plus", ["train.epochs=1"]), str(folder / "store"), str(folder / "new"))
    assert result["queries"] == len(Store(str(folder / "store")).rows("val"))


def test_a_sweep_finds_a_stored_run_among_its_trials(folder):
    run = shutil.copytree(folder / "run", folder / "sweep/trials/0123456789ab")
    settings = json.loads((run / "run.json").read_text())["config"]
    spec = {
        "base": "vognet",
        "seeds": [settings.pop("seed")],
        "settings": settings,
        "grid": {"train.epochs": [settings["train"]["epochs"], 9]},
    }
    (folder / "sweep.yaml").write_text(yaml.safe_dump(spec))
    same, other = make_plan(
        str(folder / "sweep.yaml"), str(folder / "store"), str(folder / "sweep")
    ).trainings
    assert same.url == str(run) != other.url


@pytest.mark.parametrize("name", ["store/manifest.json", "run/run.json"])
def test_a_newer_version_is_refused(folder, name):
    (folder / name).write_text(json.dumps(json.loads((folder / name).read_text()) | {"version": 99}))
    with pytest.raises(UserError, match=r"version 99.*Upgrade vog"):
        evaluate(str(folder / "run"), str(folder / "store"))

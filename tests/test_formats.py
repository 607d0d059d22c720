"""What a released vog stored must open whole. Never make tests/formats/ again: add a version beside it."""

import json
import shutil
from pathlib import Path

import pytest

from vog.data.check import check
from vog.errors import UserError
from vog.run import Run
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


@pytest.mark.parametrize("name", ["store/manifest.json", "run/run.json"])
def test_a_newer_version_is_refused(folder, name):
    (folder / name).write_text(json.dumps(json.loads((folder / name).read_text()) | {"version": 99}))
    with pytest.raises(UserError, match=r"version 99.*Upgrade vog"):
        evaluate(str(folder / "run"), str(folder / "store"))

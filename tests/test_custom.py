"""A user's own code trains, reaches the workers, and never runs out of a run without the user's word."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from factories import marked_store
from PIL import Image

from vog import custom
from vog.cli import main
from vog.errors import UserError
from vog.perception.extractor import Extractor
from vog.perception.parts import Keyframe
from vog.perception.settings import describe
from vog.recipes import load_config
from vog.run import Run
from vog.run_format import FORMAT, read_records
from vog.sweep.api import sweep
from vog.sweep.plan import make_plan
from vog.sweep.trials import Resources
from vog.training.api import evaluate, train

QUICK = ["train.epochs=2", "train.warmup_steps=0", "train.lr=0.02", "train.log_steps=1", "data.strategy=svsq"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return marked_store(tmp_path_factory.mktemp("store"), 150).url


@pytest.fixture
def mine(tmp_path):
    custom._given.clear()
    return shutil.copytree(Path(__file__).parents[1] / "examples/custom", tmp_path / "mine")


def fit(mine, data, name, *settings, **options):
    return train(load_config(mine / "recipe.yaml", [*QUICK, *settings]), data, mine / name, **options)


def losses(run):
    return [record["loss"] for record in read_records(run) if "loss" in record]


def test_the_examples_learn_and_their_settings_count(mine, data):
    assert fit(mine, data, "run")["top1"] > 50
    assert Run.open(mine / "run").load_model().role.out_features == 32
    fit(mine, data, "flat", "custom.loss.gamma=0")
    fit(mine, data, "usual", "custom.loss.use=null")
    assert losses(mine / "flat") == pytest.approx(losses(mine / "usual"), rel=1e-3)
    assert losses(mine / "run")[0] < 0.9 * losses(mine / "flat")[0]


def test_workers_and_trials_run_the_same_code(mine, data, ray_cluster):
    fit(mine, data, "alone", "custom.loss.gamma=2")
    fit(mine, data, "shared", "custom.loss.gamma=2", workers=2)
    trials = sweep(mine / "sweep.yaml", data, mine / "sweep", QUICK, resources=Resources(parallel=1))[
        "trials"
    ]
    for run in mine / "shared", trials[1]["run"]:
        assert losses(run) == pytest.approx(losses(mine / "alone"), abs=1e-4)
    assert losses(trials[0]["run"])[0] > 1.1 * losses(trials[1]["run"])[0]


def test_a_runs_code_runs_only_on_the_users_word_and_outlives_its_file(mine, data, capsys):
    with (mine / "model.py").open("a") as file:
        file.write(f"open({str(mine / 'ran')!r}, 'w').close()")
    expected = fit(mine, data, "run")["paper"]
    for name in "ran", "model.py":
        (mine / name).unlink()
    custom._given.clear()  # as in another process
    custom._module_from.cache_clear()
    for attempt in (
        lambda: evaluate(mine / "run"),
        lambda: train(Run.open(mine / "run").config, data, mine / "again"),
    ):
        with pytest.raises(UserError, match=r"model\.py:DotProduct.*--trust-code"):
            attempt()
    with pytest.raises(UserError, match="another model"):
        train(load_config("small"), data, mine / "tuned", init_from=mine / "run")
    assert not (mine / "ran").exists()
    main(["eval", str(mine / "run"), "--trust-code", "--json"])
    assert json.loads(capsys.readouterr().out)["paper"] == expected and (mine / "ran").exists()


def test_a_run_without_the_hash_cannot_pass_its_code_off_as_the_users(mine, data):
    fit(mine, data, "run")
    fields = FORMAT.read(mine / "run/run.json")
    fields["config"]["custom"]["model"] = {"use": f"{mine}/model.py:DotProduct"}
    FORMAT.write(mine / "run/run.json", fields)
    with pytest.raises(UserError, match=r"run\.json is damaged"):
        Run.open(mine / "run")


def test_edited_code_is_another_run_and_moved_code_is_not(mine, data, tmp_path):
    def trials(folder):
        return [one.url for one in make_plan(folder / "sweep.yaml", data, tmp_path / "out").trainings]

    fit(mine, data, "run", until=1)
    before = trials(mine)
    assert trials(shutil.copytree(mine, tmp_path / "moved")) == before
    (mine / "loss.py").write_text((mine / "loss.py").read_text().replace("1e-6", "1e-5"))
    assert not set(trials(mine)) & set(before)
    with pytest.raises(UserError, match=r"another run: custom\.loss\.sha256"):
        fit(mine, data, "run")


def test_a_package_is_imported_and_refused_once_it_has_changed(mine, data, tmp_path, monkeypatch):
    shutil.copytree(mine, tmp_path / "site/my_nets")
    monkeypatch.syspath_prepend(tmp_path / "site")
    result = fit(mine, data, "run", "custom.model.use=my_nets.model:DotProduct")
    assert evaluate(mine / "run")["paper"] == result["paper"]
    (tmp_path / "site/my_nets/helper.py").write_text("new = 1")
    custom._package_digest.cache_clear()
    with pytest.raises(UserError, match="has changed"):
        evaluate(mine / "run")


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("custom.loss.gama=1", "unexpected keyword argument 'gama'"),
        ("custom.loss.use=loss", "FILE.py:Name"),
        ("custom.loss.use=nowhere.py:focal", "nowhere.py: it does not exist"),
        ("custom.loss.use=nowhere:focal", "not installed"),
        ("custom.loss.use=json:focal", "no class or function focal"),
    ],
)
def test_a_mistake_is_refused_before_any_work(mine, data, setting, message):
    with pytest.raises(UserError, match=message):
        fit(mine, data, "run", setting)
    assert not (mine / "run").exists()


def test_the_example_detector_and_encoder_find_a_thing_by_its_colour(mine):
    layout = describe(1, 5, f"{mine}/detector.py:Patches,margin=40", f"{mine}/encoder.py:MeanColour")
    picture = Image.new("RGB", (80, 60), "white")
    picture.paste((150, 100, 100), (10, 10, 30, 20))  # under the default margin
    picture.paste("blue", (40, 30, 70, 50))
    extractor = Extractor(layout)
    regions, texts = (
        next(extractor.regions([Keyframe(picture)])),
        extractor.embed([("noun", "red box"), ("clause", "blue box")]),
    )
    red = extractor.probabilities(regions.features, texts["noun", "red box"][None]).argmax()
    assert (regions.boxes[red].tolist(), regions.features.shape) == (
        [10, 10, 30, 20],
        (2, layout.proposal_width),
    )
    assert regions.boxes[np.argmax(regions.looks @ texts["clause", "blue box"])].tolist() == [40, 30, 70, 50]
    assert extractor([Image.new("RGB", (80, 60))]).counts.tolist() == [0]

    custom._given.clear()
    with pytest.raises(UserError, match="--trust-code"):
        Extractor(layout)
    with custom.trusting():
        assert Extractor(layout).detector.margin == 40

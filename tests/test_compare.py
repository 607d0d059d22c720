import csv
import json
import shutil

import numpy as np
import pytest
from factories import marked_store, random_store
from modelling import tiny

from vog.cli import main
from vog.comparison import compare, table
from vog.errors import UserError
from vog.training.api import evaluate, train

QUICK = "train.epochs=1", "train.batch=12", "data.strategy=svsq", "model.objects.layers=0"
SEEDS = 0, 2, 3  # with 1, the initial weights happen to solve the task


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Three seeds that learn, and three that do not."""
    folder = tmp_path_factory.mktemp("runs")
    store = marked_store(folder / "store")
    for name, rate in ("still", 1e-9), ("=A_&", 0.03):
        for seed in SEEDS:
            train(tiny(*QUICK, f"train.lr={rate}", f"seed={seed}"), store, folder / f"{name}{seed}")
    return [[folder / f"{name}{seed}" for seed in SEEDS] for name in ("still", "=A_&")]


def test_seeds_share_a_row_and_a_real_gain_is_called_so(runs, tmp_path, capsys):
    still, good = runs
    main(["compare", *map(str, still + good), "--out", str(tmp_path / "t.csv"), "--json"])
    first, second = json.loads(capsys.readouterr().out)["rows"]
    assert (first["settings"], second["settings"]) == ({"train.lr": 1e-9}, {"train.lr": 0.03})
    before, after = ([evaluate(run)["paper"]["acc"] for run in row] for row in runs)
    figure, test = second["figures"]["paper.acc"], second["against_first"]
    assert (figure["mean"], figure["std"]) == pytest.approx((np.mean(after), np.std(after, ddof=1)))
    assert test["difference"] == pytest.approx(np.mean(after) - np.mean(before))
    assert test["verdict"] == "real" and test["interval"][0] > 0
    (line,) = [line for line in csv.DictReader((tmp_path / "t.csv").open()) if line["verdict"]]
    assert (line["row"], float(line["p"])) == ("'=A_&0 and 2 more", test["p"])


def test_one_seed_each_or_only_seeds_never_give_a_real_difference(runs):
    still, good = runs
    assert "one seed each cannot tell" in table(compare([still[0], good[0]])).text()
    result = compare(good)
    assert [row["settings"] for row in result["rows"]] == [{"seed": [seed]} for seed in SEEDS]
    assert [row["against_first"]["verdict"] for row in result["rows"][1:]] == ["cannot tell"] * 2


def test_a_copy_of_a_run_is_no_further_seed(runs, tmp_path):
    run = runs[1][0]
    _, copy = compare([run, shutil.copytree(run, tmp_path / run.name)])["rows"]
    assert (copy["name"], copy["against_first"]["difference"]) == (f"{tmp_path.name}/{run.name}", 0)
    with pytest.raises(UserError, match="each of them once"):
        compare([run, run])


def test_only_an_earlier_table_is_replaced(runs, tmp_path):
    for _ in range(2):
        compare([runs[0][0], runs[1][0]], out=tmp_path / "table.tex")
    assert r"=A\_\&0 & 1 &" in (tmp_path / "table.tex").read_text()
    (tmp_path / "paper.tex").write_text("mine")
    with pytest.raises(UserError, match="not a table of"):
        compare([runs[0][0], runs[1][0]], out=tmp_path / "paper.tex")
    assert (tmp_path / "paper.tex").read_text() == "mine"


@pytest.mark.parametrize(
    ("setting", "clips", "message", "mended"),
    [
        ("eval.clips=2", 20, "different groups", ["eval.clips=3"]),
        ("data.strategy=temp", 20, "different strategies", ["eval.strategy=sep"]),
        ("seed=1", 25, "different groups", None),
    ],
)
def test_runs_that_would_face_other_tasks_are_refused(tmp_path, setting, clips, message, mended):
    train(tiny("train.epochs=1"), random_store(tmp_path / "one", 20), tmp_path / "a")
    train(tiny("train.epochs=1", setting), random_store(tmp_path / "two", clips), tmp_path / "b")
    with pytest.raises(UserError, match=message):
        compare([tmp_path / "a", tmp_path / "b"])
    if mended:
        assert len(compare([tmp_path / "a", tmp_path / "b"], overrides=mended)["rows"]) == 2

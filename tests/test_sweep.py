import csv
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import ray
import yaml
from factories import marked_store, random_records, write_store
from faults import assert_survives, visible

from vog import recipes
from vog.asrl.published import EXTRACTOR
from vog.cli import main
from vog.data.schema import Layout
from vog.device import has_gpu
from vog.errors import UserError
from vog.evaluation.picks import Picks
from vog.sweep import api, plots, tables, trials
from vog.sweep.api import sweep
from vog.sweep.plan import make_plan
from vog.sweep.results import _published
from vog.sweep.trials import Resources
from vog.training.api import evaluate, train

# Without its low initial scores, a model's boxes fire after a dozen steps.
TINY = {
    "base": "small",
    "settings": {
        "train": {"epochs": 2, "lr": 0.008, "warmup_steps": 0},
        "model": {"quick_start": False, "proposal_width": 32},
    },
}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return marked_store(tmp_path_factory.mktemp("store")).url


def text(result):
    return tables.table(result).text()


def written(folder, **spec):
    (folder / "mine.yaml").write_text(yaml.safe_dump(TINY | spec, sort_keys=False))
    return str(folder / "mine.yaml")


def test_rows_grid_and_draws_multiply_and_equal_trainings_are_one(tmp_path, data):
    file = written(
        tmp_path,
        rows=[{"recipe": "imggrnd"}, {"name": "Ours", "model": {"objects": {"heads": 2}}}],
        grid={"eval.strategy": ["temp", "spat"]},
        random={"train.lr": {"log": [1e-4, 1e-2]}, "model.role_width": {"int": [8, 9]}},
        samples=3,
        seeds=[4, 5],
    )
    plan = make_plan(file, data, str(tmp_path / "out"))
    assert (len(plan.cells), len(plan.trainings)) == (12, 12)
    assert {t.config.eval.strategy for t in plan.trainings} == {None}
    assert len(rates := {t.config.train.lr for t in plan.trainings}) == 3
    assert all(1e-4 <= rate <= 1e-2 for rate in rates)
    assert plan.rows[-1].name.startswith("Ours eval.strategy=spat train.lr=")
    assert plan.rows == make_plan(file, data, str(tmp_path / "out")).rows


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({}, "varies nothing"),
        ({"seeds": [0], "gird": {}}, "gird"),
        ({"grid": {"model.haeds": [1]}}, "haeds"),
        ({"grid": {"train.lr": [0.1, -1]}}, "train.lr=-1"),
        ({"grid": {"train.lr": 0.1}}, "at least one value"),
        ({"grid": ["train.lr"]}, "`grid` must be"),
        ({"grid": {"seed": [1, 2]}}, "--seeds"),
        ({"grid": {key: list(range(1, 100)) for key in "abcdef"}}, "more than 2000"),
        ({"seeds": [1, 1]}, "different"),
        ({"rows": ["vognet"]}, "row 1"),
        ({"rows": [{"recipe": "nope"}]}, "no recipe 'nope'"),
        ({"rows": [{"train.lr": 1}], "grid": {"train.lr": [2]}}, "Keep it in one"),
        ({"random": {"train.lr": {"log": [0, 1]}}}, "above 0"),
        ({"thresholds": [20]}, "from 0 to below 1"),
        ({"seeds": [0], "title": "${oc.env:HOME}"}, "not supported"),
        ({"rows": [{"store": "gt5"}, {"store": "p100"}]}, "--data gt5=STORE --data p100=STORE"),
        ({"asha": {}, "columns": [{}, {"data.strategy": "sep"}]}, "one column at a time"),
    ],
)
def test_a_faulty_sweep_is_refused_before_any_work(tmp_path, data, spec, message):
    with pytest.raises(UserError, match=message):
        sweep(written(tmp_path, **spec), data, str(tmp_path / "out"))
    assert not (tmp_path / "out").exists()


def test_an_override_may_not_flatten_the_grid_nor_a_sweep_write_among_other_files(tmp_path, data):
    file = written(tmp_path, grid={"train.lr": [0.1, 0.2]})
    with pytest.raises(UserError, match="undoes"):
        sweep(file, data, str(tmp_path / "out"), ["train.lr=0.3"])
    with pytest.raises(UserError, match="not a folder of `vog sweep`"):
        sweep(file, data, str(tmp_path))


def test_every_figure_of_the_seven_tables_has_its_published_one(tmp_path):
    stores = {}
    for name, proposals in ("gt5", 5), ("p100", 100):
        layout = Layout(EXTRACTOR, 1, proposals, 1, 1)
        stores[name] = write_store(tmp_path / name, layout, *random_records(layout, 10)).url
    names, runs = [name for name in recipes.names() if "table" in name], set()
    assert len(names) == 7
    for name in names:
        plan = make_plan(name, stores, str(tmp_path / "out"), seeds=[0])
        runs |= {training.url for training in plan.trainings}
        for cell in plan.cells:
            published = _published(cell, plan.spec.split)
            assert published and all(published[metric] for metric in plan.columns[cell.column].metrics)
    assert len(runs) == 42


@pytest.fixture(scope="module")
def done(tmp_path_factory, data, ray_cluster):
    """A sweep in which one row diverges."""
    folder = tmp_path_factory.mktemp("sweep")
    rows = [
        {"name": "=A_1 & <b>|", "model.objects.heads": 2},
        {"name": "deep", "model.objects.layers": 2},
        {"name": "wild", "train.lr": 1e30},
    ]
    columns = [{"name": "SPAT"}, {"name": "SEP", "eval.strategy": "sep", "metrics": ["acc", "top1"]}]
    file = written(folder, rows=rows, columns=columns, seeds=[0, 1], thresholds=[0.01, 0.05, 0.1, 0.5])
    return file, folder / "out", sweep(file, data, str(folder / "out"), resources=Resources(parallel=2))


def test_a_trial_equals_vog_train(done, data, tmp_path):
    trial = done[2]["trials"][1]
    alone = train(recipes.from_dict(trial["config"]), data, str(tmp_path))
    assert trial["config"]["seed"] == 1 and alone["paper"]["acc"] > 0
    assert alone == trial["metrics"] | {"epoch": alone["epoch"]}


def test_choices_are_made_on_validation_and_only_the_best_row_sees_test(done, data):
    _, out, result = done
    cell, runs = result["cells"][1], [trial["run"] for trial in result["trials"][2:4]]
    separate = [
        [
            evaluate(run, data, overrides=["eval.strategy=sep", f"eval.threshold={t}"])["paper"]["acc"]
            for run in runs
        ]
        for t in result["thresholds"]
    ]
    assert cell["curve"] == pytest.approx(np.mean(separate, 1))
    chosen = np.argmax(cell["curve"])
    assert cell["threshold"] == result["thresholds"][chosen]
    figures = cell["val"]["paper.acc"]
    assert (figures["mean"], figures["std"]) == pytest.approx(
        (max(cell["curve"]), np.std(separate[chosen], ddof=1))
    )
    assert figures["interval"][0] <= figures["mean"] < figures["interval"][1]

    best = result["best"]
    merits = [cell["val"]["paper.acc"]["mean"] for cell in result["cells"][:4]]
    assert best["label"] == result["rows"][np.reshape(merits, (2, 2)).sum(1).argmax()]
    assert {str(path.parents[1]) for path in out.rglob("test-*.npz")} == set(best["runs"])
    tests = [evaluate(run, data, "test", [f"eval.threshold={best['threshold']}"]) for run in best["runs"]]
    assert best["test"]["paper"]["acc"] == pytest.approx(np.mean([test["paper"]["acc"] for test in tests]))


def test_a_failed_trial_is_reported_and_names_stay_text(done):
    _, out, result = done
    assert [trial["status"] for trial in result["trials"]] == ["finished"] * 8 + ["failed"] * 4
    assert "wild, SPAT, seed 0 failed" in text(result) and "train.lr" in result["trials"][-1]["error"]
    assert r"| =A\_1 \& \<b\>\| |" in (out / "mine.md").read_text()
    assert r"=A\_1 \& \textless{}b\textgreater{}\textbar{} &" in (out / "mine.tex").read_text()
    lines = list(csv.DictReader((out / "mine.csv").read_text().splitlines()))
    assert len(lines) == 3 * 6 and lines[0]["row"] == "'=A_1 & <b>|"
    assert float(lines[0]["mean"]) == result["cells"][0]["val"]["paper.acc"]["mean"]
    assert plots.family(result, "objects").keys() == {(1, 2), (2, 3)}
    for name in "heads", "thresholds":
        assert (out / f"mine-{name}.png").read_bytes().startswith(b"\x89PNG")


def weights(out):
    return {path: path.stat().st_mtime_ns for path in Path(out).rglob("*.safetensors")}


def test_the_same_command_again_trains_nothing_that_finished(done, data, capsys):
    file, out, result = done
    before = weights(out)
    main(["sweep", file, "--data", data, "--out", str(out), "--json"])
    assert json.loads(capsys.readouterr().out) == result
    changed = {str(path.parent) for path, _ in weights(out).items() - before.items()}
    assert changed <= {trial["run"] for trial in result["trials"] if trial["status"] == "failed"}


def test_the_best_row_gets_the_test_of_vog_compare(done):
    result = done[2]
    (lead,) = result["best"]["leads"]  # the row that failed is not ranked
    merits = np.reshape([cell["val"]["paper.acc"]["mean"] for cell in result["cells"][:4]], (2, 2)).mean(1)
    assert lead["difference"] == pytest.approx(np.ptp(merits))
    assert (lead["verdict"] == "real") == (lead["p"] < 0.05) == ("lead is real" in text(result))


def test_the_command_line_wins_over_a_columns_strategy(tmp_path, data):
    file = written(tmp_path, columns=[{"name": "TEMP", "eval.strategy": "temp"}])
    plan = make_plan(Path(file), Path(data), tmp_path / "out", ["eval.strategy=sep"])
    assert plan.cells[0].config.eval.strategy == plan.trainings[0].config.eval.strategy == "sep"
    assert plan.notes == ["TEMP: the command line made eval.strategy sep."]
    with pytest.raises(UserError, match="undoes"):
        make_plan(written(tmp_path, grid={"eval.clips": [2, 3]}), data, tmp_path / "out", ["eval.clips=4"])


def test_a_trial_counts_only_on_the_sweeps_store(tmp_path):
    store, file = marked_store(tmp_path / "store", 20), written(tmp_path, seeds=[0])
    (training,) = make_plan(file, store.url, tmp_path / "out").trainings
    shutil.move(store.url, tmp_path / "kept")
    marked_store(store.url, 25)
    with pytest.raises(UserError, match="changed while the sweep ran") as refusal:
        trials._advance(training, 2, None)
    assert trials.is_fatal(refusal.value)

    train(training.config, store.url, training.url)  # as vog 0.1 would have
    (again,) = make_plan(file, tmp_path / "kept", tmp_path / "out").trainings
    assert (len(training.history()), again.history()) == (2, [])


def test_a_trial_that_lost_its_best_weights_is_trained_again(done, data, tmp_path):
    file, out, _ = done
    training = make_plan(file, data, shutil.copytree(out, tmp_path / "out")).trainings[0]
    before = evaluate(training.url)
    Path(training.url, "best.safetensors").unlink()
    assert not training.history()
    trials._advance(training, 2, None)
    assert evaluate(training.url) == before


def test_a_new_table_replaces_the_old_whatever_interrupts_it(done, data, tmp_path):
    file, out = done[0], tmp_path / "out"
    shutil.copytree(done[1], out, ignore=lambda folder, _: ["trials"] * (folder == str(done[1])))
    (out / "notes.txt").write_text("mine")
    plan, document = make_plan(file, data, out), done[2] | {"title": "New", "thresholds": []}
    with mock.patch.object(plots, "pictures", return_value={}):
        assert assert_survives(lambda: api._write(plan, document), out) > 10
    assert sorted(visible(out)) == ["mine.csv", "mine.json", "mine.md", "mine.tex", "notes.txt"]


def test_saved_picks_with_a_flipped_bit_are_named_or_unchanged(done, tmp_path):
    sound, rng = next(done[1].rglob("val-*.npz")), np.random.default_rng(0)
    for place in rng.integers(sound.stat().st_size, size=100):
        flipped = bytearray(sound.read_bytes())
        flipped[place] ^= 1 << int(rng.integers(8))
        (tmp_path / "picks.npz").write_bytes(flipped)
        try:
            np.testing.assert_equal(vars(Picks.load(tmp_path / "picks.npz")), vars(Picks.load(sound)))
        except UserError as error:
            assert "picks.npz is damaged" in str(error)


def test_a_task_uses_a_gpu_only_if_it_has_one_and_never_silently_none(ray_cluster):
    def outcome(assigned, usable):
        with (
            mock.patch("ray.get_gpu_ids", lambda: assigned),
            mock.patch("torch.cuda.is_available", lambda: usable),
        ):
            try:
                return has_gpu()
            except UserError as error:
                return str(error)

    cases = ([], True), ([0], True), ([0], False)
    none, one, broken = ray.get(ray.remote(lambda: [outcome(*case) for case in cases]).remote())
    assert (none, one) == (False, True) and "torch cannot use it" in broken


def test_a_killed_sweep_resumes_to_the_same_table(done, data, tmp_path):
    file, out, _ = done
    command = [
        sys.executable,
        "-m",
        "vog",
        "sweep",
        file,
        "--data",
        data,
        "--out",
        str(tmp_path),
        "--parallel=1",
    ]
    with subprocess.Popen(command, start_new_session=True, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and len(list(tmp_path.rglob("best.safetensors"))) < 2:
            time.sleep(0.01)
        os.killpg(process.pid, signal.SIGKILL)
    assert not (tmp_path / "mine.csv").exists()
    sweep(file, data, str(tmp_path), resources=Resources(parallel=2))
    assert (tmp_path / "mine.csv").read_text() == (out / "mine.csv").read_text()


def leftovers():
    groups = [g for g in ray.util.placement_group_table().values() if g["state"] != "REMOVED"]
    names = ("Trainable", "TrainWorker", "TrainController")
    actors = ray._private.state.actors().values()
    return groups + [
        a for a in actors if a["State"] != "DEAD" and any(n in a["ActorClassName"] for n in names)
    ]


def test_asha_stops_a_poor_trial_for_good_and_leaves_nothing_behind(tmp_path, data, ray_cluster):
    rows = [
        {"name": "good", "data.strategy": "svsq"},
        {"name": "poor", "data.strategy": "svsq", "train.lr": 1e-9},
    ]
    arguments = written(tmp_path, rows=rows, asha={"grace": 1}), data, str(tmp_path / "out")
    result = sweep(*arguments, resources=Resources(parallel=1))
    assert [(t["status"], t["epochs"]) for t in result["trials"]] == [("finished", 2), ("stopped", 1)]
    assert result["best"]["label"] == "good" and "stopped by ASHA after epoch 1" in text(result)
    assert sweep(*arguments) == result

    # As if killed before the poor trial began: it is still judged against the good one, now on Ray Train.
    shutil.rmtree(result["trials"][1]["run"])
    shutil.rmtree(tmp_path / "out" / "stopped")
    assert text(sweep(*arguments, resources=Resources(workers=2))) == text(result)
    deadline = time.monotonic() + 20
    while leftovers() and time.monotonic() < deadline:
        time.sleep(0.2)
    assert not leftovers()


def test_a_trial_that_no_node_can_hold_is_refused(tmp_path, data, ray_cluster):
    with pytest.raises(UserError, match="No node has"):
        sweep(
            written(tmp_path, seeds=[0]), data, str(tmp_path / "out"), resources=Resources(gpus=0.5, cpus=64)
        )

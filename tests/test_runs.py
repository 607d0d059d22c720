"""A run never gives a wrong figure, and no kill, full disk or second command loses it."""

import json
import re
import shutil
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
from factories import random_records, random_store, write_store
from faults import assert_survives, visible
from modelling import tiny

from vog import locks, recipes
from vog.cli import main
from vog.config import Config
from vog.errors import UserError
from vog.report.api import write_report
from vog.run import BEST, DESCRIPTION, LAST, Run
from vog.run_format import FORMAT, METRICS, UNRECORDED, read_records
from vog.training.api import evaluate, train
from vog.training.loop import Trainer

QUICK = "train.batch=12", "model.objects.layers=0", "model.multimodal.layers=0"


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return random_store(tmp_path_factory.mktemp("store"), 20)


@pytest.fixture(scope="module")
def finished(store, tmp_path_factory):
    train(tiny(*QUICK), Path(store.url), folder := tmp_path_factory.mktemp("run"))
    return folder


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


def resplit(store, folder, **renamed):
    clips, queries, features = random_records(store.layout, 20)
    for query in queries:
        query.split = renamed.get(query.split, query.split)
    return write_store(folder, store.layout, clips, queries, features).url


def test_what_a_run_or_its_parent_trained_on_is_not_held_out(store, run, tmp_path):
    other = resplit(store, tmp_path / "other", train="test", test="train")
    with pytest.raises(UserError, match="trained on the pictures of 12 of the test clips"):
        evaluate(run, other, "test")
    train(tiny(*QUICK), other, tmp_path / "child", init_from=run)
    with pytest.raises(UserError, match="a run that it started from"):
        evaluate(tmp_path / "child", split="test")
    swapped = resplit(store, tmp_path / "swapped", val="test", test="val")
    assert "4 of these clips were validation clips" in evaluate(run, swapped, "test")["remarks"][0]


def test_each_output_states_the_groups_and_how_far_the_run_got(store, tmp_path, capsys):
    train(tiny(*QUICK), store, tmp_path / "run", until=1)
    groups = [["c3"], ["c8"], ["c13", "c1", "c2", "c4"]]
    (tmp_path / "few.jsonl").write_text("\n".join(json.dumps({"target": g[0], "clips": g}) for g in groups))
    for command in "eval", "report":
        main([command, str(tmp_path / "run"), "--groups", str(tmp_path / "few.jsonl")])
    page = (tmp_path / "run/report.html").read_text()
    for output in *capsys.readouterr().out.split("val: ")[1:], page:
        assert f"groups of 1 (2 queries) and 4 (1 query) from {tmp_path}/few.jsonl" in output
        assert "trained 1 of 2 epochs" in output and "covers 3 of the 4 queries" in output
        assert "95% intervals over videos: Acc" in output
    train(tiny(*QUICK), store, tmp_path / "run")
    assert "from step 1 of 2" in capsys.readouterr().err
    assert evaluate(tmp_path / "run")["remarks"] == []


def test_the_queries_outcomes_add_up_to_the_figures(run, tmp_path):
    result = evaluate(
        run, split="train", overrides=["eval.strategy=svsq"], predictions=tmp_path / "each.jsonl"
    )
    lines = [json.loads(line) for line in (tmp_path / "each.jsonl").open()]
    accuracy = np.average(
        [one["outcome"]["paper"]["acc"] for one in lines], weights=[len(one["roles"]) for one in lines]
    )
    low, high = result["intervals"]["paper.acc"]
    assert 0 < low < result["paper"]["acc"] == pytest.approx(100 * accuracy) and result["paper"]["acc"] < high


@pytest.mark.parametrize("settings", [["model.prior=true", "model.bank=5"], ["model.bank=5"]])
def test_a_run_says_and_records_which_parts_it_left_out(tmp_path, capsys, settings):
    layout = random_store(tmp_path / "any", 10).layout
    layout.extractor["name"] = "closed"
    store = write_store(tmp_path / "store", layout, *random_records(layout, 10))
    train(tiny(*QUICK, *settings), store, tmp_path / "run")
    model = json.loads((tmp_path / "run" / DESCRIPTION).read_text())["config"]["model"]
    assert (model["prior"], model["bank"]) == (False, 0)
    assert re.findall(r"(\S+) is not used", capsys.readouterr().err) == [s.split("=")[0] for s in settings]


def test_a_setting_that_a_run_lacks_is_not_todays_default(run, monkeypatch):
    assert recipes.dotted(UNRECORDED).keys() == recipes.dotted(asdict(Config())).keys()
    fields = FORMAT.read(run / DESCRIPTION)
    del fields["config"]["eval"]["clips"]
    FORMAT.write(run / DESCRIPTION, fields)
    merge = recipes._merge
    monkeypatch.setattr(
        recipes, "_merge", lambda layers, words: merge([("", {"eval.clips": 2}), *layers], words)
    )
    assert (tiny().eval.clips, Run.open(run).config.eval.clips) == (2, 4)


def test_a_mismatch_of_features_names_only_what_differs(tmp_path):
    layout = random_store(tmp_path / "any", 10).layout
    for name, revision in ("old", "abc"), ("new", "xyz"):
        layout.extractor.update(revision=revision, nouns=["long"] * 99)
        write_store(tmp_path / name, layout, *random_records(layout, 10))
    train(tiny(*QUICK), tmp_path / "old", tmp_path / "run")
    with pytest.raises(UserError, match=r"revision='abc'.*revision='xyz'") as refusal:
        evaluate(tmp_path / "run", tmp_path / "new")
    assert "nouns" not in str(refusal.value)


def meaning(folder):
    """What a run's files say, without their timings."""
    run = Run.open(folder)
    stored = [run.read_checkpoint(name) for name in (BEST, LAST) if (folder / name).exists()]
    return (
        run,
        [({name: tensor.tolist() for name, tensor in tensors.items()}, state) for tensors, state in stored],
        [(one["step"], one.get("loss"), one.get("val")) for one in read_records(folder)],
    )


@pytest.mark.parametrize("name", [DESCRIPTION, BEST, LAST, METRICS])
def test_a_flipped_bit_anywhere_names_its_file(store, run, name):
    sound, expected, rng = (run / name).read_bytes(), meaning(run), np.random.default_rng(0)
    for place in [*range(8), *rng.integers(len(sound), size=30)]:
        flipped = bytearray(sound)
        flipped[place] ^= 1 << int(rng.integers(8))
        (run / name).write_bytes(flipped)
        try:
            assert meaning(run) == expected  # as when 1e-3 becomes 1E-3
        except UserError as error:
            assert str(run / name) in str(error)
    (run / name).write_bytes(sound[:-20] + bytes([sound[-20] ^ 1]) + sound[-19:])
    with pytest.raises(UserError, match=re.escape(name)):
        train(tiny(*QUICK), store, run) if name == LAST else write_report(run, count=0)


def test_training_survives_a_kill_or_a_full_disk_at_each_write(store, tmp_path):
    def earlier(state):
        """It may lag, but never claims an epoch whose weights are not there."""
        return not state[0].epochs_done or state[1][1][1]["step"] >= state[0].epochs_done

    folder = tmp_path / "run"
    assert assert_survives(lambda: train(tiny(*QUICK), store, folder), folder, meaning, earlier) > 15


def test_evaluation_and_its_report_survive_likewise(run, tmp_path, monkeypatch):
    monkeypatch.setattr("vog.report.api.line_chart", lambda *_, **__: b"")  # most of the time, and no write
    assert assert_survives(lambda: evaluate(run, predictions=tmp_path / "out/picks.jsonl"), tmp_path / "out")
    write_report(run, split="test", count=0)
    assert assert_survives(lambda: write_report(run, count=0), run)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux")
def test_a_full_disk_under_tensorboard_ends_training_at_once(store, tmp_path, monkeypatch):
    train(tiny(*QUICK), store, tmp_path, until=1)
    kept = (tmp_path / LAST).read_bytes()
    full = open("/dev/full", "wb", buffering=0)  # noqa: PTH123, SIM115
    monkeypatch.setattr("tensorboardX.record_writer.open_file", lambda path: full)
    with pytest.raises(UserError, match="tensorboard: the disk is full"):
        train(tiny(*QUICK), store, tmp_path)
    assert (tmp_path / LAST).read_bytes() == kept


def test_a_second_command_is_refused_while_one_trains(store, tmp_path, monkeypatch):
    step, seen = Trainer.step, []
    take = f"from vog import locks\nwith locks.writing({str(tmp_path)!r}): pass"

    def intruded(trainer):
        seen.append(subprocess.run([sys.executable, "-c", take], capture_output=True, text=True).stderr)
        step(trainer)

    monkeypatch.setattr(Trainer, "step", intruded)
    train(tiny(*QUICK, "train.epochs=1"), store, tmp_path)
    assert str(locks.Busy(str(tmp_path))) in seen[0]


def test_a_deleted_best_checkpoint_is_made_again_or_mourned(store, run, capsys):
    before, epoch = visible(run), Run.open(run).read_checkpoint(BEST)[1]["epoch"]
    expected = evaluate(run)
    (run / BEST).unlink()
    assert epoch == 2
    train(tiny(*QUICK), store, run)
    assert "made again" in capsys.readouterr().err and evaluate(run) == expected

    opened = Run.open(run)  # as if the first epoch had been the best
    tensors, state = opened.read_checkpoint(LAST)
    opened.write_checkpoint(LAST, tensors, state | {"best": state["best"] | {"epoch": 1}})
    (run / BEST).unlink()
    assert train(tiny(*QUICK), store, run)["epoch"] == 2
    assert "the weights of epoch 1 are lost" in capsys.readouterr().err
    assert (run / METRICS).read_bytes() == before[METRICS]

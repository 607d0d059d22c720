import json
import signal
from dataclasses import replace

import numpy as np
import pytest
import torch
from factories import random_records, random_store, write_store
from modelling import DROPOUT, tiny

from vog.config import STRATEGIES
from vog.data.plan import BatchPlan
from vog.errors import UserError
from vog.run import BEST, LAST, Run
from vog.training import feed
from vog.training.api import evaluate, train
from vog.training.checkpoint import initial_model, prepare_run
from vog.training.loop import Trainer
from vog.training.step import learning_rate


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return random_store(tmp_path_factory.mktemp("store"), clips=45)  # 27 train: the last batch is short


@pytest.fixture(scope="module")
def trained(store, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    return folder, train(tiny(), store.url, str(folder))


def records(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


def losses(folder):
    return [record["loss"] for record in records(folder) if "loss" in record]


def state(folder):
    return Run.open(str(folder)).read_checkpoint(LAST)[0]


def test_the_best_checkpoint_is_the_best_validation(store, trained):
    folder, result = trained
    validations = [record["val"] for record in records(folder) if "val" in record]
    assert [each["epoch"] for each in validations] == [1, 2]
    assert result["paper"]["acc"] == max(each["paper"]["acc"] for each in validations)
    assert evaluate(str(folder), store.url) | {"epoch": result["epoch"]} == result
    assert next((folder / "tensorboard").iterdir()).stat().st_size > 1000


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_run_evaluates_under_any_strategy_and_size(store, trained, strategy):
    result = evaluate(
        str(trained[0]), store.url, "test", [f"eval.strategy={strategy}", "eval.clips=6", "eval.proposals=2"]
    )
    assert (result["queries"], result["clips"]) == (9, 1 if strategy == "svsq" else 6)


@pytest.mark.parametrize("released", ["true", "false"])
@pytest.mark.parametrize("strategy", ["sep", "spat"])
def test_accumulation_changes_no_loss(store, tmp_path, strategy, released):
    settings = f"data.strategy={strategy}", f"released={released}", "train.epochs=1"
    for parts in "14":
        train(tiny(*settings, f"train.accumulate={parts}"), store.url, str(tmp_path / parts))
    assert losses(tmp_path / "4") == pytest.approx(losses(tmp_path / "1"), abs=1e-4)


@pytest.mark.parametrize(("workers", "gather"), [(1, "worker"), (2, "stream")])
def test_ray_workers_change_no_loss(ray_cluster, store, trained, tmp_path, workers, gather):
    result = train(tiny(f"data.gather={gather}"), store.url, str(tmp_path), workers)
    assert losses(tmp_path) == pytest.approx(losses(trained[0]), abs=1e-4)
    assert result == trained[1]


def test_workers_score_each_query_once(ray_cluster, store, trained, tmp_path):
    for workers in None, 2:
        evaluate(
            str(trained[0]),
            store.url,
            overrides=["eval.batch=2"],
            workers=workers,
            predictions=str(tmp_path / str(workers)),
        )
    alone, shared = ([json.loads(line) for line in (tmp_path / name).open()] for name in ("None", "2"))
    assert [line["query"] for line in shared] == [f"q{i}" for i in range(3, 45, 5)]
    assert [line["clips"] for line in shared] == [line["clips"] for line in alone]


def joined(chunks):
    chunks = list(chunks)
    return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}


def test_workers_share_out_the_same_groups(store):
    whole = joined(feed.sample_here(BatchPlan(tiny(), store), 0))
    halves = [joined(feed.sample_here(BatchPlan(tiny(), store, rank, 2), 0)) for rank in range(2)]

    def by_step(*parts):
        rows = [
            np.column_stack(list(part.values())).reshape(14, len(part["queries"]) // 14, -1) for part in parts
        ]
        return [sorted(step) for step in np.concatenate(rows, 1).tolist()]

    assert by_step(*halves) == by_step(whole)
    for epoch in np.split(whole["queries"][whole["weight"] > 0], 2):
        assert sorted(epoch) == store.rows("train").tolist()


@pytest.mark.parametrize("workers", [2, 4])
def test_workers_have_about_as_many_roles_to_score(store, workers):
    boxed = np.diff(store.roles.box_offsets) > 0
    counts = np.array([part.sum() for part in np.split(boxed, store.roles.offsets[1:-1])])
    plans = [BatchPlan(tiny("train.batch=32"), store, rank, workers) for rank in range(workers)]
    work = [
        counts[joined(feed.sample_here(plan, 0))["queries"]].reshape(plan.steps, -1).sum(1) for plan in plans
    ]
    assert np.ptp(work, axis=0).max() <= np.ptp(counts[store.rows("train")]) > 0


def test_both_gathers_give_identical_rows(ray_cluster, store, monkeypatch):
    from vog.training import stream

    monkeypatch.setattr(stream, "CHUNK_GROUPS", 4)
    plan = BatchPlan(tiny("data.proposals=gt5"), store, 1, 2)
    here, streamed = (
        joined(map(plan.gather, feed.sample_here(plan, 2))),
        joined(stream.sample_with_ray(plan, 2, True)),
    )
    assert here.keys() == streamed.keys()
    for name in here:
        np.testing.assert_array_equal(streamed[name], here[name], strict=True)


def test_sigterm_saves_and_the_run_resumes_exactly(store, tmp_path, monkeypatch):
    config, step = tiny(*DROPOUT, "train.warmup_steps=3", "train.schedule=cosine"), Trainer.step
    train(config, store.url, str(tmp_path / "whole"))

    def signalled(trainer):
        step(trainer)
        if trainer.progress.step == 9:
            signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(Trainer, "step", signalled)
    with pytest.raises(KeyboardInterrupt):
        train(config, store.url, str(tmp_path / "cut"))
    assert Run.open(str(tmp_path / "cut")).read_checkpoint(LAST)[1]["step"] == 9
    train(config, store.url, str(tmp_path / "cut"))
    torch.testing.assert_close(state(tmp_path / "cut"), state(tmp_path / "whole"), rtol=0, atol=0)
    assert losses(tmp_path / "cut") == losses(tmp_path / "whole")


def test_the_verb_score_is_trained(store, tmp_path):
    train(tiny("data.strategy=sep", "train.epochs=1"), store.url, str(tmp_path))
    before = initial_model(Run.open(str(tmp_path))).verb.logit.weight
    assert not torch.equal(state(tmp_path)["verb.logit.weight"], before)


def test_fine_tuning_starts_from_the_run_and_adds_words(store, trained, tmp_path):
    clips, queries, features = random_records(store.layout, seed=1)
    for query in queries:
        query.roles[0].words = ["Another", "aardvark"]
    other = write_store(tmp_path / "store", store.layout, clips, queries, features)
    parent, run = (
        Run.open(str(trained[0])),
        prepare_run(tiny(), other, str(tmp_path / "run"), str(trained[0])),
    )
    assert run.vocabulary == [*parent.vocabulary, "aardvark", "another"]
    for name, weight in parent.load_model().state_dict().items():
        assert torch.equal(initial_model(run).state_dict()[name][: len(weight)], weight)
    with pytest.raises(UserError, match=r"model\.role_width is 5 there and 4 here"):
        prepare_run(tiny("model.role_width=4"), other, str(tmp_path / "next"), str(trained[0]))


def test_divergence_keeps_the_last_good_state(store, tmp_path):
    with pytest.raises(UserError, match="diverged"):
        train(tiny("train.lr=1e30"), store.url, str(tmp_path))
    assert all(tensor.isfinite().all() for tensor in state(tmp_path).values())


def test_the_schedule():
    config = tiny("train.lr=1", "train.warmup_steps=2", "train.schedule=cosine").train
    assert [learning_rate(config, step, 6) for step in (0, 1, 2, 4)] == pytest.approx([0.5, 1, 1, 0.5])


def test_mistakes_are_refused_before_any_work(store, trained, tmp_path):
    with pytest.raises(UserError, match="multiple of 3"):
        train(tiny(), store.url, str(tmp_path), workers=3)
    with pytest.raises(UserError, match=r"train\.lr is 0\.003 there and 0\.1 here"):
        train(tiny("train.lr=0.1"), store.url, str(trained[0]))
    with pytest.raises(UserError, match="at least 4 training videos"):
        train(tiny(), random_store(tmp_path / "one", clips=1).url, str(tmp_path / "run"))
    with pytest.raises(UserError, match="is not a run"):
        train(tiny(), store.url, str(tmp_path))
    assert [path.name for path in tmp_path.iterdir()] == ["one"]


def test_a_bad_checkpoint_is_never_random_weights(store, trained, tmp_path):
    run = replace(Run.open(str(trained[0])), url=str(tmp_path), config=tiny("model.role_width=4"))
    run.save()
    weights = (trained[0] / BEST).read_bytes()
    for content, message in (None, "is missing"), (weights[:-9], "is damaged"), (weights, "does not fit"):
        if content:
            (tmp_path / BEST).write_bytes(content)
        with pytest.raises(UserError, match=message):
            evaluate(run.url, store.url)


def test_other_features_are_refused(trained, tmp_path):
    with pytest.raises(UserError, match=r"widths 6 and 5.*widths 9 and 5"):
        evaluate(str(trained[0]), random_store(tmp_path, proposal_width=9).url)


def test_a_command_that_was_refused_does_not_claim_its_folder(ray_cluster, store, tmp_path):
    with pytest.raises(UserError, match="fewer workers"):
        train(tiny("train.batch=64"), store, tmp_path, workers=64)
    assert train(tiny("train.epochs=1"), store, tmp_path)["epoch"] == 1

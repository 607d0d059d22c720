"""The parts that vognet-plus adds to the paper's model."""

import numpy as np
import pytest
import torch
from factories import random_store
from modelling import PLUS, first_batch, in_float64, logits_and_gradients, seeded_model, tiny, unsaved_run

from vog.data.schema import OPEN_VOCABULARY
from vog.data.vocabulary import ROLE_NAMES, role_ids
from vog.evaluation.metrics import best_threshold, score_thresholds
from vog.model.grounder import Logits
from vog.model.loss import grounding_loss
from vog.model.rotary import Rotary
from vog.recipes import load_config
from vog.run_format import read_records
from vog.training.api import evaluate, open_evaluation, predict, train


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return random_store(tmp_path_factory.mktemp("store"), name=OPEN_VOCABULARY)


@torch.no_grad()
def test_turning_equals_a_rotation_by_the_offset():
    torch.manual_seed(0)
    rotary, positions = Rotary(heads=1, head_width=3).double(), torch.rand(1, 2, 5).double()
    q, k = torch.randn(2, 1, 2, 1, 3).double()
    turn = rotary(positions)
    x1, y1, x2, y2, time = positions[0, 1] - positions[0, 0]
    angle = 6 * torch.stack([(x1 + x2) / 2, (y1 + y2) / 2, time]) @ rotary.frequencies.flatten()
    rotation = torch.tensor([[angle.cos(), -angle.sin(), 0], [angle.sin(), angle.cos(), 0], [0, 0, 1]])
    torch.testing.assert_close(turn(q)[0, 0, 0] @ turn(k)[0, 1, 0], q[0, 0, 0] @ rotation @ k[0, 1, 0])
    torch.testing.assert_close(turn(turn(q), back=True), q)


@pytest.mark.parametrize(("strategy", "shift"), [("spat", [0.3, 0, 0.3, 0, 0]), ("temp", [0, 0, 0, 0, 0.3])])
def test_the_model_does_not_know_where_the_clips_were_joined(store, strategy, shift):
    run = unsaved_run(tiny(*PLUS, f"data.strategy={strategy}"), store)
    model, batch = seeded_model(run).double(), in_float64(first_batch(run, store))
    before = model(batch).roles
    batch.positions += torch.tensor(shift, dtype=torch.float64)
    torch.testing.assert_close(model(batch).roles, before)
    batch.positions[:, 0] += torch.tensor(shift, dtype=torch.float64)
    assert not torch.allclose(model(batch).roles, before)


def test_padding_changes_nothing(store):
    run = unsaved_run(tiny(*PLUS, "train.batch=3"), store)
    model = seeded_model(run).double()
    exact, padded = (in_float64(first_batch(run, store, static)) for static in (False, True))
    padded.features[~padded.valid], padded.positions[~padded.valid] = 9, 3
    torch.testing.assert_close(logits_and_gradients(model, padded), logits_and_gradients(model, exact))


def test_an_untrained_model_prefers_the_box_of_the_noun_and_the_frame_of_the_clause(store):
    run = unsaved_run(tiny(*PLUS, "model.bank=0"), store)
    model, batch = run.new_model(), first_batch(run, store)
    query, slot = batch.scored[:, 0]
    batch.positions[:] = torch.tensor([0, 0, 0.5, 0.5, 0])
    batch.features[..., -2:] = torch.tensor([0, 5])  # the detector's shift and scale
    batch.features[query, 2, 1, 3, :-2] = batch.nouns[query, slot]
    batch.segments[query, 2, 1] = batch.clauses[query]
    logits = model(batch).roles[0]
    assert np.unravel_index(logits.argmax().item(), logits.shape) == (2, 1, 3)


def test_a_role_is_told_its_name(store):
    run = unsaved_run(tiny(*PLUS), store)
    language, batch = seeded_model(run).language, first_batch(run, store)
    assert [ROLE_NAMES[row] for row in batch.role_names[0, :3]] == ["ARG0", "V", "ARG1"]
    before = language(batch)[0]
    batch.role_names[0, 2] = role_ids(np.array(["ARGM-TMP"])).item()
    assert (language(batch)[0] != before).any(-1).nonzero().tolist() == [[0, 2]]


def test_each_role_gets_its_own_nouns_embedding(store):
    embeddings = store.embeddings()
    for row in range(10):
        roles = store.query(row).roles
        slots = np.append(np.arange(*store.roles.offsets[row : row + 2]), -1)
        found = store.texts.fields(np.array([row]), slots[None])
        np.testing.assert_equal(found["clauses"][0], embeddings["clause", store.query(row).sentence])
        nouns = [np.zeros(4) if role.name == "V" else embeddings["noun", role.lemmas[0]] for role in roles]
        np.testing.assert_equal(found["nouns"][0], [*nouns, np.zeros(4)])


def test_the_ranking_loss_is_a_softmax_over_the_known_proposals(store):
    batch = first_batch(unsaved_run(tiny(), store), store)
    batch.labels, batch.weights = torch.tensor([[1.0, 0, 0, 0]]), torch.tensor([[0.5, 0.5, 0.5, 0]])
    logits = Logits(torch.tensor([[1.0, 2, -1, 9]]), None)
    added = grounding_loss(logits, batch, 2.0) - grounding_loss(logits, batch)
    assert added.item() == pytest.approx(-logits.roles[0, :3].log_softmax(0)[0].item())


def test_accumulation_changes_no_loss(store, tmp_path):
    for parts in "14":
        train(tiny(*PLUS, "train.epochs=1", f"train.accumulate={parts}"), store.url, str(tmp_path / parts))
    whole, parts = ([one["loss"] for one in read_records(str(tmp_path / n)) if "loss" in one] for n in "14")
    assert parts == pytest.approx(whole, rel=1e-4)


@pytest.mark.parametrize("name", [OPEN_VOCABULARY, "random"])
def test_the_recipe_trains_on_any_store_and_keeps_its_threshold(tmp_path, name):
    data, run = random_store(tmp_path / "store", 100, name=name).url, str(tmp_path / "run")
    result = train(load_config("vognet-plus", ["train.epochs=2"]), data, run)
    job = open_evaluation(run, data)
    others = score_thresholds(job.store, predict(job), "spat", [0.01, 0.05, 0.1, 0.2, 0.5, 0.9])
    assert result["paper"]["acc"] >= max(other["paper"]["acc"] for other in others)
    assert evaluate(run, data, "test")["threshold"] == result["threshold"] != 0.1
    temp = evaluate(run, overrides=["eval.strategy=temp"])
    assert (temp["calibrated_on"], temp["threshold"]) == (
        "spat",
        best_threshold(job.store, predict(job), "temp"),
    )
    assert evaluate(run, data, overrides=["eval.strategy=sep"])["threshold"] == 0
    assert evaluate(run, data, overrides=["eval.threshold=0.33"])["threshold"] == 0.33

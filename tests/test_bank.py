"""The bank of training sentences, to which vognet-plus fits its prior."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from factories import random_embeddings, random_records, random_store, write_store
from modelling import PLUS, first_batch, seeded_model, tiny, unsaved_run

from vog.data.gather import gather
from vog.data.schema import OPEN_VOCABULARY, Layout
from vog.data.texts import Texts
from vog.model.bank import SHARPNESS, TRACK_WIDTH, SentenceBank
from vog.model.detections import Detections
from vog.run import LAST, Run
from vog.training.api import train
from vog.training.bank import fit_bank

TWO_WORKERS = """
import os, sys, torch, torch._dynamo
from vog.recipes import load_config
from vog.workers import WorkerGroup
from vog.training.api import Store, Trainer, prepare_run
store = Store(sys.argv[1])
run = prepare_run(load_config("vognet-plus"), store, "run")
def work(rank):
    torch.set_num_threads(1)
    torch.distributed.init_process_group("gloo", f"file://{os.getcwd()}/meet", rank=rank, world_size=2)
    peers = WorkerGroup.join()
    first, second = peers.collect(Trainer(run, store, peers=peers).model.prior.bank.state_dict())
    torch.testing.assert_close(second, first, rtol=0, atol=0)
    assert second["weight"].any()
torch.multiprocessing.start_processes(work, nprocs=2, start_method="fork")
"""


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return random_store(tmp_path_factory.mktemp("store"), name=OPEN_VOCABULARY)


def fitted(store, *overrides):
    run = unsaved_run(tiny(*PLUS, *overrides), store)
    bank = run.new_model().prior.bank
    fit_bank(bank, run.config, store)
    return bank


def test_a_clip_that_resembles_every_sentence_gains_nothing():
    bank, sentences = SentenceBank(5, Layout({}, 1, 1, 6, 3)), torch.eye(3)
    descriptions = torch.zeros(1, 2, sum(bank.widths))
    bank.fit(descriptions[0, :1].expand(3, -1), sentences)
    descriptions[0, :, :3] = torch.tensor([[0.5, 0.5, 0.5], [0.1, 0, 0]])
    fits = np.exp(SHARPNESS * 0.1)
    expected = torch.tensor([[0, np.log(fits / ((fits + 2) / 3))]], dtype=torch.float32)
    torch.testing.assert_close(bank(descriptions, sentences[:1]), expected)


@pytest.mark.parametrize("way", [1, -1])  # chance cannot be right about both
@pytest.mark.parametrize("sign", ["scene", "look", "track"])
def test_it_learns_what_the_encoder_cannot_see(tmp_path, sign, way):
    """Two sentences, whose clips differ only in one sign that is unrelated to their embeddings."""
    layout = Layout({"name": OPEN_VOCABULARY}, 3, 2, 6, 8)
    clips, queries, features = random_records(layout, 100, ragged=False)
    for number, (query, own) in enumerate(zip(queries, features.values(), strict=True)):
        query.sentence, side = ["He rises", "He sinks"][number % 2], way * (-1) ** number
        own.segments[:], own.features[..., :-2], own.boxes[:] = 1, 1, [10, 40, 30, 80]
        if sign == "scene":
            own.segments[:, 0] += 0.01 * side
        elif sign == "look":
            own.features[..., 0] += side
        else:
            own.boxes[..., 1::2] -= 10 * side * np.arange(-1, 2)[:, None, None]
    store = write_store(tmp_path, layout, clips, queries, features)
    bank, rows = fitted(store), store.rows("test")[:2]  # one of each sentence
    visual = {name: torch.from_numpy(x).float() for name, x in gather(store, np.stack([rows, rows])).items()}
    boxes = visual["boxes"] / torch.tensor([160, 120] * 2)
    descriptions = bank.describe(
        Detections(visual["features"], len(bank.actor)), visual["segments"], boxes, None
    )
    verdicts = bank(descriptions, torch.from_numpy(store.texts.sentences[rows]).float())
    assert verdicts.argmax(1).tolist() == [0, 1]


def test_a_description_ignores_other_clips_blank_frames_and_a_mirror(store):
    run = unsaved_run(tiny(*PLUS), store)
    bank, batch = seeded_model(run).prior.bank, first_batch(run, store)
    features, segments, boxes = batch.features.float(), batch.segments.float(), batch.positions[..., :4]
    valid = batch.valid.clone()
    valid[:, :, 1] = False
    whole = bank.describe(Detections(features, len(bank.actor)), segments, boxes, valid)
    features[:, :, 1], boxes[:, :, 1] = 7, 0
    mirrored = boxes[..., [2, 1, 0, 3]] * torch.tensor([-1, 1, -1, 1])
    alone = bank.describe(
        Detections(features[:, 2:3], len(bank.actor)), segments[:, 2:3], mirrored[:, 2:3], valid[:, 2:3]
    )
    torch.testing.assert_close(alone, whole[:, 2:3], atol=1e-4, rtol=0)
    assert whole[..., -TRACK_WIDTH:].any()
    assert (
        bank.describe(Detections(features, len(bank.actor)), segments, boxes, torch.zeros_like(valid))
        .isfinite()
        .all()
    )


@pytest.mark.parametrize("size", [1, 10, 100])
def test_only_training_queries_reach_it(store, tmp_path, size):
    clips, queries, features = random_records(store.layout)
    for query in queries:
        if query.split != "train":
            features[query.clip].segments[:], features[query.clip].features[:] = 5, 5
    changed = write_store(tmp_path, store.layout, clips, queries, features)
    bank = fitted(store, f"model.bank={size}")
    torch.testing.assert_close(fitted(changed, f"model.bank={size}").state_dict(), bank.state_dict())
    held = bank.sentences[bank.log_shares.exp() > 0]
    assert len(held) == min(size, len(store.rows("train")))
    assert set(map(tuple, held.tolist())) <= set(
        map(tuple, store.texts.sentences[store.rows("train")].tolist())
    )


def test_the_whole_sentence_is_read_if_the_store_has_it(store):
    query = replace(store.query(0), sentence="First this, and Then that")
    embeddings = random_embeddings(store.layout, [query])
    texts = Texts.of([query], embeddings, store.layout)
    np.testing.assert_equal(texts.sentences[0], embeddings.pop(("clause", "first this, and then that")))
    np.testing.assert_equal(Texts.of([query], embeddings, store.layout).sentences, texts.clauses)


def test_a_run_keeps_its_bank_and_fine_tuning_fits_a_new_one(store, tmp_path):
    def bank_of(name):
        return Run.open(str(tmp_path / name)).load_model().prior.bank.state_dict()

    config = tiny(*PLUS)
    for name, until in ("whole", 2), ("resumed", 1), ("resumed", 2):
        train(config, store.url, str(tmp_path / name), until=until)
    whole, resumed = (
        Run.open(str(tmp_path / name)).read_checkpoint(LAST)[0] for name in ("whole", "resumed")
    )
    torch.testing.assert_close(resumed, whole, rtol=0, atol=0)
    torch.testing.assert_close(bank_of("whole"), fitted(store).state_dict())

    other = random_store(tmp_path / "other", seed=1, name=OPEN_VOCABULARY)
    train(config, other.url, str(tmp_path / "tuned"), init_from=str(tmp_path / "whole"))
    torch.testing.assert_close(bank_of("tuned"), fitted(other).state_dict())


def test_every_worker_has_the_same_bank(store, tmp_path):
    subprocess.run([sys.executable, "-c", TWO_WORKERS, store.url], cwd=tmp_path, check=True, timeout=120)

"""The GPU path against the dense model in float64. `make gpu` runs these, and then times the path."""

import json

import numpy as np
import pytest
import torch
import torch.distributed as dist
from factories import random_store
from modelling import (
    DROPOUT,
    PLUS,
    first_batch,
    in_float64,
    logits_and_gradients,
    relative_error,
    seeded_model,
    tiny,
    unsaved_run,
)
from staged import shots

from vog.data.schema import OPEN_VOCABULARY
from vog.device import Device
from vog.model.dense import DenseGrounder
from vog.model.kernels import Bias, attention
from vog.perception.encoders import PatchEncoder
from vog.perception.hub import Pretrained
from vog.perception.owlvit import OwlVit
from vog.perception.sam import Sam
from vog.perception.settings import PATCHES
from vog.recipes import load_config
from vog.run import LAST, Run
from vog.training.api import evaluate, train
from vog.training.checkpoint import prepare_run
from vog.training.loop import Trainer
from vog.workers import WorkerGroup

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")]
NO_DROPOUT = [setting.split("=")[0] + "=0" for setting in DROPOUT]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    return random_store(
        folder, clips=80, frames=10, proposals=30, proposal_width=64, segment_width=32, name=OPEN_VOCABULARY
    )


def _attention_inputs(queries, keys, width):
    torch.manual_seed(0)
    q, k, v = (torch.randn(2, n, 3, width, device="cuda") for n in (queries, keys, keys))
    u, w = (torch.randn(2, n, 3, device="cuda") for n in (queries, keys))
    valid = torch.rand(2, keys, device="cuda") < 0.8
    valid[:, -1] = True
    return [(q * width**-0.5).bfloat16(), k.bfloat16(), v.bfloat16(), u, w], valid


def _with_gradients(function, inputs):
    inputs = [x.detach().requires_grad_() for x in inputs]
    out = function(*inputs)
    direction = torch.randn(out.shape, generator=torch.Generator().manual_seed(0)).bfloat16().to(out)
    return [out, *torch.autograd.grad(out, inputs, direction)]


@pytest.mark.parametrize(
    ("queries", "keys", "width", "rate", "small_blocks"),
    [
        (700, 333, 176, 0, False),
        (200, 5, 256, 0, False),
        (150, 170, 176, 0.2, False),
        (150, 170, 176, 0.2, True),
    ],
)
def test_fused_attention(queries, keys, width, rate, small_blocks, monkeypatch):
    from vog.model.kernels import fused

    if small_blocks:  # as on a GPU with less shared memory
        monkeypatch.setattr(fused, "_BIG_SHARED_MEMORY", 10**9)
    inputs, valid = _attention_inputs(queries, keys, width)

    def seeded(*inputs):
        torch.manual_seed(1)
        return attention.attend(*inputs[:3], Bias(*inputs[3:]), valid, rate)

    kept = 1
    if rate:  # with one-hot values, the output is the attention weights, and so shows the mask
        one_hot = torch.eye(keys, width).to(inputs[2])[None, :, None].expand_as(inputs[2])
        kept = (seeded(*inputs[:2], one_hot, *inputs[3:])[..., :keys] > 0).transpose(1, 2)
        assert kept[0][..., valid[0]].float().mean().item() == pytest.approx(1 - rate, abs=0.01)
        assert not torch.equal(kept[0, 0], kept[0, 1])

    def literal(q, k, v, u, w):
        bias = (u[:, :, None] - w[:, None]).relu().permute(0, 3, 1, 2)
        scores = (torch.einsum("gmhe,gnhe->ghmn", q, k) + bias).masked_fill(~valid[:, None, None], -torch.inf)
        return torch.einsum("ghmn,gnhe->gmhe", scores.softmax(-1) * kept / (1 - rate), v)

    expected = _with_gradients(literal, [x.double() for x in inputs])
    assert max(map(relative_error, _with_gradients(seeded, inputs), expected, strict=True)) < 0.02


class _Autocast(torch.nn.Module):
    def __init__(self, model, device):
        super().__init__()
        self.model, self.device = model, device

    def forward(self, batch):
        with self.device.autocast():
            return self.model(batch)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize(
    "settings",
    [
        [],
        ["data.strategy=sep", "model.multimodal.layers=2"],
        ["data.strategy=temp", "released=true"],
        ["data.strategy=svsq", "model.multimodal.layers=0", "model.objects.relative_position=false"],
        ["model.proposal_width=512", "model.segment_width=512"],  # heads too wide for the fused kernels
        [*PLUS, "model.objects.head_width=21", "data.proposals=5"],  # a head that must be padded
    ],
)
def test_the_model_equals_the_papers_equations(store, precision, settings, monkeypatch):
    monkeypatch.setitem(attention.BLOCK_SCORES, "cuda", 1 << 22)
    run, device = unsaved_run(load_config("vognet", NO_DROPOUT + settings), store), Device(precision)
    model = seeded_model(run).cuda()
    found = logits_and_gradients(_Autocast(model, device), device.send(first_batch(run, store, static=True)))
    expected = logits_and_gradients(
        DenseGrounder(model.double()), in_float64(device.send(first_batch(run, store)))
    )
    errors = list(map(relative_error, found, expected, strict=True))
    whole = relative_error(*(torch.cat([x.flatten() for x in tensors[1:]]) for tensors in (found, expected)))
    print(f"{precision}: logits {errors[0]:.1e}, gradient {whole:.1e}, its worst tensor {max(errors):.1e}")
    assert max(errors[0], whole) < {"fp32": 1e-4, "bf16": 0.03}[precision]
    assert max(errors) < {"fp32": 1e-2, "bf16": 0.3}[precision]


def test_the_frozen_networks_see_as_they_do_on_a_cpu(tmp_path, monkeypatch):
    """At their real sizes, but with random weights, so that nothing is downloaded."""
    import transformers as t

    torch.manual_seed(0)
    models = (
        t.OwlViTForObjectDetection(t.OwlViTConfig()),
        t.SiglipModel(t.SiglipConfig()),
        t.Sam2Model(t.Sam2Config()),
    )
    folders = [tmp_path / name for name in ("detector", "encoder", "outliner")]
    scaling = {"resample": 3, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    for model, folder in zip(models, folders, strict=True):
        for name, weight in model.named_parameters():
            weight.data.normal_(float("norm" in name and name.endswith("weight")), 0.02)
        model.save_pretrained(folder)
        (folder / "preprocessor_config.json").write_text(json.dumps(scaling))
    pictures, boxes = shots(0, 1, count=2), np.array([[0.1, 0.2, 0.5, 0.9]])

    def seen(quick):
        detector, encoder, outliner = map(str, folders)
        return [
            *OwlVit(Pretrained(detector), quick, PATCHES).detect(pictures),
            np.array(PatchEncoder(Pretrained(encoder), quick).embed_regions(pictures, [boxes] * 4)),
            next(Sam(outliner, quick).masks(pictures[0], boxes))[0],
        ]

    found = seen(quick=True)
    monkeypatch.setattr("vog.perception.products.has_gpu", lambda: False)
    for ours, expected in zip(found, seen(quick=False), strict=True):
        assert relative_error(torch.tensor(ours), torch.tensor(expected)) < 0.05


def _losses(folder):
    records = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    return [record["loss"] for record in records if "loss" in record]


@pytest.mark.parametrize("settings", [[], PLUS])
def test_graphs_train_as_eager_steps_do(store, tmp_path, settings):
    for graphs in "true", "false":
        config = tiny(
            *settings, "train.precision=fp32", "train.warmup_steps=20", f"train.cuda_graphs={graphs}"
        )
        result = train(config, store.url, str(tmp_path / graphs))
    assert _losses(tmp_path / "true") == pytest.approx(_losses(tmp_path / "false"), rel=1e-4)
    assert evaluate(str(tmp_path / "false"), store.url)["paper"] == result["paper"]


def test_a_resumed_run_ends_with_the_same_weights(store, tmp_path):
    config = load_config("vognet", ["train.epochs=2"])
    train(config, store.url, str(tmp_path / "whole"))
    trainer = Trainer(prepare_run(config, store, str(tmp_path / "cut")), store)
    with pytest.raises(KeyboardInterrupt):
        trainer.fit(stop=lambda: trainer.progress.step == 15)
    train(config, store.url, str(tmp_path / "cut"))
    whole, cut = (Run.open(str(tmp_path / name)).read_checkpoint(LAST)[0] for name in ("whole", "cut"))
    torch.testing.assert_close(cut, whole, rtol=0, atol=0)


@pytest.mark.parametrize("graphs", ["true", "false"])
def test_a_step_does_not_wait_for_the_device(store, tmp_path, graphs):
    run = prepare_run(load_config("vognet", [f"train.cuda_graphs={graphs}"]), store, str(tmp_path))
    trainer = Trainer(run, store)
    batch = next(trainer.batches)
    trainer.batches.close()  # readers do wait, each for its own copy
    for seed in range(2):
        trainer.stepper([batch], 0.0, seed)
    torch.cuda.set_sync_debug_mode("error")
    try:
        first, again, other = (trainer.stepper([batch], 0.0, seed) for seed in (5, 5, 6))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert first == again != other  # dropout follows the seed, in a graph too


@pytest.mark.parametrize("graphs", ["true", "false"])
def test_the_step_of_several_workers_trains_one_as_a_lone_process_does(store, tmp_path, graphs):
    config = tiny("train.precision=fp32", f"train.worker_graphs={graphs}")
    train(config, store.url, str(tmp_path / "alone"))
    dist.init_process_group("nccl", f"file://{tmp_path}/meet", rank=0, world_size=1)
    try:
        peers = WorkerGroup(group=dist.new_group(backend="gloo"))
        trainer = Trainer(prepare_run(config, store, str(tmp_path / "shared")), store, peers=peers)
        assert trainer.stepper.shared and trainer.stepper.uses_graphs == (graphs == "true")
        trainer.fit()
    finally:
        dist.destroy_process_group()
    assert _losses(tmp_path / "shared") == pytest.approx(_losses(tmp_path / "alone"), rel=1e-4)


def test_a_ray_worker_trains_as_this_process_does(ray_cluster, store, tmp_path):
    for workers in None, 1:
        train(load_config("vognet", ["train.epochs=2"]), store.url, str(tmp_path / str(workers)), workers)
    assert _losses(tmp_path / "1") == _losses(tmp_path / "None")

"""Several workers' step, against torch's own optimiser in one process."""

import subprocess
import sys

import pytest
import torch
from factories import random_store
from modelling import first_batch, tiny, unsaved_run

from vog.device import LARGE_MODEL, Device
from vog.training.step import Stepper

THREE_WORKERS = """
import copy, os, torch, torch._dynamo
from vog.workers import WorkerGroup
from vog.training.sharing import SharedAdam

def adamw(model):
    groups = [{"params": model[0].parameters(), "weight_decay": 0.5}, {"params": model[1].parameters()}]
    return torch.optim.AdamW(groups, 0.01, eps=1.0, fused=True)  # with that eps, a gradient's size counts

def work(rank):
    torch.set_num_threads(1)
    torch.distributed.init_process_group("gloo", f"file://{os.getcwd()}/meet", rank=rank, world_size=3)
    for wire, tolerance in (torch.float32, 1e-5), (torch.bfloat16, 2e-2):
        torch.manual_seed(rank)
        model = torch.nn.Sequential(torch.nn.Linear(31, 17), torch.nn.Linear(17, 3))
        optimizer = adamw(model)
        shared = SharedAdam(model, optimizer, wire)
        alone = copy.deepcopy(model)
        expected = adamw(alone)
        for x in torch.randn(4, 3, 2, 31, generator=torch.Generator().manual_seed(0)):
            for net, rows in (model, x[rank]), (alone, x):
                net.zero_grad()
                net(rows).square().sum().backward()
            shared.stage(), shared.step(), expected.step()
        shared.gather_state()
        for ours, theirs in zip(model.parameters(), alone.parameters()):
            pairs = [(optimizer.state[ours][name], value) for name, value in expected.state[theirs].items()]
            assert all((a - b).norm() < tolerance * b.norm() for a, b in [(ours, theirs), *pairs])

    peers = WorkerGroup.join()
    answers = [peers.agree([rank > 0 and step in (1, 2), False]) for step in range(5)]
    assert answers == [[0, 0], [0, 0], [2, 0], [0, 0], [0, 0]]
    peers.total([0])

torch.multiprocessing.start_processes(work, nprocs=3, start_method="fork")
"""


def test_three_workers_step_as_one_process_does(tmp_path):
    subprocess.run([sys.executable, "-c", THREE_WORKERS], cwd=tmp_path, check=True)


def test_a_weight_without_a_gradient_steps_with_a_zero_one(tmp_path):
    store = random_store(tmp_path)
    run = unsaved_run(tiny(), store)
    model = run.new_model()
    model.spare = torch.nn.Parameter(torch.ones(2))
    stepper = Stepper(model, run.config.train, Device(where="cpu"))
    stepper([first_batch(run, store)], 0.1, 0)
    assert stepper.optimizer.state[model.spare]["step"] == 1
    assert model.spare.tolist() == [1, 1]


@pytest.mark.parametrize("has_bf16", [False, True])
def test_a_cpu_with_bf16_trains_large_models_in_it_and_scores_in_fp32(monkeypatch, has_bf16):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": has_bf16})
    device = Device(where="cpu")
    assert [device.trains_in_bf16(size) for size in (1000, LARGE_MODEL)] == [False, has_bf16]
    with device.autocast():
        assert (torch.eye(2) @ torch.eye(2)).dtype == torch.float32
    assert Device("bf16", "cpu").trains_in_bf16(1000)
    assert not Device("fp32", "cpu").trains_in_bf16(LARGE_MODEL)

"""A run that is stopped in any way goes on to the same end. Lost nodes and S3 are in tests/cluster."""

import errno
import os
import signal
import subprocess
import sys

import pytest
from factories import random_store
from numpy.testing import assert_allclose
from safetensors.numpy import load_file

from vog import documents
from vog.errors import UserError
from vog.recipes import load_config
from vog.training.api import train

SETTINGS = ["train.epochs=2", "train.batch=6", "train.checkpoint_steps=1", "data.gather=worker"]
DROPOUT = "model.objects.dropout=0.2"
SIGNAL_IN_THE_FOURTH_CHECKPOINT = """
import os, sys
from vog.cli import main
fsync, checkpoints = os.fsync, []
def signalling(descriptor):
    if os.fstat(descriptor).st_size > 100_000:
        checkpoints.append(descriptor)
        if len(checkpoints) == 4:
            os.kill(os.getpid(), int(sys.argv[1]))
    fsync(descriptor)
os.fsync = signalling
main(sys.argv[2:])
"""
THREE_WORKERS = """
import os, sys, torch, torch._dynamo
from vog.recipes import load_config
from vog.workers import WorkerGroup
from vog.training.api import Store, Trainer, prepare_run
store, config = Store(sys.argv[1]), load_config("demo", sys.argv[2:])
def work(rank):
    torch.set_num_threads(1)
    torch.distributed.init_process_group("gloo", f"file://{os.getcwd()}/meet", rank=rank, world_size=3)
    peers = WorkerGroup.join()
    for name, until in ("whole", 2), ("paused", 1), ("resumed", 1), ("resumed", 2):
        run = peers.collect(peers.leads and prepare_run(config, store, name))[0]
        Trainer(run, store, peers=peers).fit(until)
    peers.collect(None)
torch.multiprocessing.start_processes(work, nprocs=3, start_method="fork")
"""


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return random_store(tmp_path_factory.mktemp("store"), 60).url


def fit(data, run, *overrides, **options):
    train(load_config("demo", [*SETTINGS, *overrides]), data, str(run), **options)
    return state(run)


def state(run):
    return {name: tensor.tobytes() for name, tensor in load_file(run / "last.safetensors").items()}


def losses(run):
    return [
        record["loss"] for _, record in documents.read_jsonl(str(run / "metrics.jsonl")) if "loss" in record
    ]


@pytest.fixture(scope="module")
def undisturbed(data, tmp_path_factory):
    return fit(data, tmp_path_factory.mktemp("run"), DROPOUT)


@pytest.mark.parametrize(("number", "status", "steps"), [(signal.SIGKILL, -9, 3), (signal.SIGINT, 130, 4)])
def test_a_signal_during_a_checkpoint_write(data, undisturbed, tmp_path, number, status, steps):
    arguments = ["train", "demo", "--data", data, "--out", tmp_path, *SETTINGS, DROPOUT]
    stopped = subprocess.run(
        [sys.executable, "-c", SIGNAL_IN_THE_FOURTH_CHECKPOINT, str(int(number)), *arguments]
    )
    assert (stopped.returncode, len(losses(tmp_path))) == (status, steps)
    assert fit(data, tmp_path, DROPOUT) == undisturbed
    assert len(losses(tmp_path)) == 12
    assert not list(tmp_path.glob(".*"))


def test_a_full_disk_keeps_the_last_checkpoint(data, undisturbed, tmp_path, monkeypatch):
    def full(descriptor):
        if os.fstat(descriptor).st_size > 100_000:
            raise OSError(errno.ENOSPC, "No space left on device")

    fit(data, tmp_path, DROPOUT, until=1)
    with (
        monkeypatch.context() as patch,
        pytest.raises(UserError, match=r"last\.safetensors: the disk is full"),
    ):
        patch.setattr(os, "fsync", full)
        fit(data, tmp_path, DROPOUT)
    assert fit(data, tmp_path, DROPOUT) == undisturbed


def test_three_workers_resume_exactly_and_one_closely(data, tmp_path):
    # From three workers on, the order in which gradients are summed shows in the last bit.
    subprocess.run([sys.executable, "-c", THREE_WORKERS, data, *SETTINGS], cwd=tmp_path, check=True)
    assert state(tmp_path / "resumed") == state(tmp_path / "whole")
    fit(data, tmp_path / "paused")
    assert_allclose(losses(tmp_path / "paused"), losses(tmp_path / "whole"), atol=1e-4)


def test_a_mistake_that_one_worker_meets_ends_the_run_without_a_restart(data, tmp_path, ray_cluster, capfd):
    fit(data, tmp_path, until=1)
    (tmp_path / "metrics.jsonl").write_text("{")  # only the first worker reads it
    with pytest.raises(UserError, match=r"metrics\.jsonl, line 1 is not valid JSON"):
        fit(data, tmp_path, workers=2)
    assert "restart" not in capfd.readouterr().err

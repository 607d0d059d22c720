import json
import os
import subprocess
import sys
from importlib.util import find_spec

import pytest
from factories import random_store
from modelling import TINY, tiny

from vog.errors import UserError
from vog.run_format import read_records
from vog.training.api import train


@pytest.fixture
def store(tmp_path):
    return random_store(tmp_path / "store", 10)


# Outside pytest's environment, in which MLflow turns its telemetry off by itself.
WITH_MLFLOW = """
import json, os, sys
from vog.recipes import from_dict
from vog.training.api import train
for until in 1, 2:
    train(from_dict(json.loads(sys.argv[1]), ["train.trackers=[mlflow]"]), "store", "run", until=until)
import mlflow.telemetry
assert mlflow.telemetry.get_telemetry_client() is None
client = mlflow.MlflowClient()
(record,) = client.search_runs(["0"])
losses = [(one.step, one.value) for one in client.get_metric_history(record.info.run_id, "train/loss")]
print(json.dumps([record.info.run_name, record.data.params["train.lr"], sorted(losses)]))
"""


@pytest.mark.skipif(not (find_spec("mlflow") and find_spec("alembic")), reason="needs the extra mlflow")
def test_mlflow_as_installed_gets_a_resumed_run_in_one_record(tmp_path, store):
    bare = {"HOME": str(tmp_path), "OMP_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", WITH_MLFLOW, json.dumps(TINY)]
    output = subprocess.check_output(command, cwd=tmp_path, env=bare | {"PATH": os.defpath}, text=True)
    losses = [[one["step"], one["loss"]] for one in read_records(tmp_path / "run") if "loss" in one]
    assert json.loads(output.splitlines()[-1]) == ["run", "0.003", losses]
    assert (tmp_path / "mlflow.db").exists()


def test_wandb_gets_the_metrics_offline(tmp_path, store, monkeypatch):
    for name, value in {"MODE": "offline", "DIR": str(tmp_path), "ERROR_REPORTING": "false"}.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    wandb = pytest.importorskip("wandb")
    try:
        train(tiny("train.trackers=[wandb]"), store.url, str(tmp_path / "run"))
    finally:
        wandb.teardown()
    name = json.loads((tmp_path / "run/trackers.json").read_text())["wandb"]
    (log,) = tmp_path.glob(f"wandb/offline-run-*/run-{name}.wandb")
    assert b"train/loss" in log.read_bytes() and b"paper/sacc" in log.read_bytes()


def test_a_missing_tracker_names_its_extra(tmp_path, store, monkeypatch):
    monkeypatch.setitem(sys.modules, "mlflow", None)
    with pytest.raises(UserError, match=r"extra \[mlflow\]"):
        train(tiny("train.trackers=[mlflow]"), store.url, str(tmp_path / "run"))
    assert not (tmp_path / "run").exists()

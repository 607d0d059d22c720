import json
import sys

import pytest
from factories import random_store
from modelling import tiny

from vog.errors import UserError
from vog.run_format import read_records
from vog.training.api import train


@pytest.fixture
def store(tmp_path):
    return random_store(tmp_path / "store", 10)


def test_mlflow_gets_a_resumed_run_in_one_record(tmp_path, store, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "mlruns").as_uri())
    client, run = pytest.importorskip("mlflow").MlflowClient(), str(tmp_path / "run")
    for until in 1, 2:
        train(tiny("train.trackers=[mlflow]"), store.url, run, until=until)
    (record,) = client.search_runs(["0"])
    assert (record.info.run_name, record.data.params["train.lr"]) == ("run", "0.003")
    logged = {one.step: one.value for one in client.get_metric_history(record.info.run_id, "train/loss")}
    assert logged == {one["step"]: one["loss"] for one in read_records(run) if "loss" in one}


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


def test_a_missing_tracker_names_its_package(tmp_path, store, monkeypatch):
    monkeypatch.setitem(sys.modules, "mlflow", None)
    with pytest.raises(UserError, match="pip install mlflow-skinny"):
        train(tiny("train.trackers=[mlflow]"), store.url, str(tmp_path / "run"))
    assert not (tmp_path / "run").exists()

"""Training on two nodes, from S3 to S3, through failures. Every run must end as the undisturbed job does."""

import json
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest
import safetensors.numpy
import yaml
from factories import random_store
from numpy.testing import assert_equal
from ray._private.utils import psutil  # Ray ships its own
from servers import BIN, kill, start, wait_for

from vog import documents, files
from vog.cli import main

pytestmark = pytest.mark.cluster
ROOT = Path(__file__).parents[2]
EPOCH_STEPS = 300  # some seconds, so that a failure lands within the epoch
SETTINGS = "demo --workers 2 train.epochs=2 train.batch=2 train.checkpoint_steps=50 model.objects.dropout=0.2"


@pytest.fixture(scope="module")
def data(s3):
    return random_store("s3://vog/recovery", 1000, proposals=3).url


def training(data, run, gather="auto"):
    return [*SETTINGS.split(), f"data.gather={gather}", "--data", data, "--out", run]


def submit(cluster, s3, *entrypoint, token=None):
    settings = yaml.safe_load((ROOT / "jobs/runtime_env.yaml").read_text())
    settings["env_vars"]["AWS_ENDPOINT_URL"] = s3.endpoint
    options = ["--address", cluster.jobs, "--runtime-env-json", json.dumps(settings)]
    return subprocess.run(
        [BIN / "ray", "job", "submit", *options, "--", "python", *entrypoint],
        cwd=ROOT,
        env=cluster.environment | ({"RAY_AUTH_TOKEN": token} if token else {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=900,
    )


@pytest.fixture(scope="module")
def job(cluster, s3, data):
    result = submit(cluster, s3, "jobs/train.py", *training(data, "s3://vog/job"))
    assert result.returncode == 0, result.stdout
    return result


def outcome(run):
    """The weights, Adam's moments and the validations."""
    checkpoints = [
        safetensors.numpy.load(files.read(f"{run}/{name}.safetensors")) for name in ("last", "best")
    ]
    return checkpoints, [
        record for _, record in documents.read_jsonl(f"{run}/metrics.jsonl") if "val" in record
    ]


def saved_step(run):
    if not files.exists(f"{run}/last.safetensors"):
        return 0
    return int(re.search(rb'step\\": (\d+)', files.read(f"{run}/last.safetensors"))[1])


class Driver:
    """`vog train` on the cluster. Only the driver is told where the S3 server is."""

    def __init__(self, cluster, s3, arguments, log):
        self.command, self.run, self.log = [BIN / "vog", "train", *arguments], arguments[-1], log
        self.environment = cluster.environment | {
            "RAY_ADDRESS": cluster.address,
            "AWS_ENDPOINT_URL": s3.endpoint,
        }
        self.start()

    def start(self):
        self.process = start(self.command, self.log, env=self.environment)

    def reach(self, step):
        wait_for(lambda: self.process.poll() is not None or saved_step(self.run) >= step, 300)
        assert step <= saved_step(self.run) < 2 * EPOCH_STEPS - 20, self.log.read_text()

    def wait(self, status=0):
        assert self.process.wait(300) == status, self.log.read_text()
        return self.log.read_text()


@pytest.fixture
def launch(cluster, s3, data, tmp_path, request):
    def launch(*extra, gather="auto"):
        arguments = training(data, f"s3://vog/{tmp_path.name}", gather)
        driver = Driver(cluster, s3, [*arguments[:-2], *extra, *arguments[-2:]], tmp_path / "log")
        request.addfinalizer(lambda: kill(driver.process))
        return driver

    return launch


def test_a_job_trains_on_two_nodes_and_eval_reads_its_run(job, cluster, s3, data, capsys):
    for node in "node0", "node1":
        assert len(list((cluster.folder / node).glob("*/*/manifest.json"))) == 1
    main(["eval", "s3://vog/job", "--data", data, "--json"])
    scored = json.loads(capsys.readouterr().out)
    assert scored["queries"] == 200
    assert scored["paper"] in [record["val"]["paper"] for record in outcome("s3://vog/job")[1]]

    fs, run = files.filesystem("s3://vog/job")
    logs = [
        path.read_bytes() for path in (cluster.folder / "session_latest/logs").rglob("*") if path.is_file()
    ]
    for text in job.stdout.encode(), *logs, *map(fs.cat_file, fs.find(run)):
        assert s3.secret.encode() not in text and s3.key.encode() not in text


def test_a_job_needs_the_token(cluster, s3):
    result = submit(cluster, s3, "jobs/evaluate.py", "--help", token="wrong")
    assert result.returncode and "Authentication" in result.stdout


def test_a_run_that_cannot_fit_is_a_failed_job_that_ends_with_the_cause(cluster, s3, data):
    arguments = [*training(data, "s3://vog/large"), "--workers", "3", "train.batch=3"]
    result = submit(cluster, s3, "jobs/train.py", *arguments)
    assert result.returncode
    assert "1 CPU for Ray Data" in result.stdout[-500:] and "Traceback" not in result.stdout


def test_jobs_prepare_a_store_and_sweep_on_s3(cluster, s3):
    files.write("s3://vog/sweep.yaml", (ROOT / "configs/demo-sweep.yaml").read_bytes())
    for entrypoint in (
        "jobs/prepare.py synth s3://vog/synth --clips 40",
        "jobs/sweep.py s3://vog/sweep.yaml --data s3://vog/synth --out s3://vog/sweep train.epochs=1 --json",
    ):
        result = submit(cluster, s3, *entrypoint.split())
        assert result.returncode == 0, result.stdout
    trials = json.loads(re.search(r'^{.*"trials".*', result.stdout, re.MULTILINE)[0])["trials"]
    assert [trial["metrics"]["queries"] for trial in trials] == [4, 4, 4, 4]
    assert files.exists("s3://vog/sweep/sweep.md")


def test_a_killed_worker(job, cluster, launch):
    driver = launch()
    driver.reach(50)
    processes = psutil.Process(cluster.nodes[-1].pid).children(recursive=True)
    (worker,) = [p for p in processes if "RayTrainWorker" in str(p.as_dict(["cmdline"]))]
    worker.kill()
    driver.wait()
    assert_equal(outcome(driver.run), outcome("s3://vog/job"))


def test_a_node_removed_and_replaced(job, cluster, launch):
    driver = launch()
    driver.reach(50)
    kill(cluster.nodes[-1])
    cluster.add_node()
    driver.wait()
    assert_equal(outcome(driver.run), outcome("s3://vog/job"))


def test_a_killed_driver_and_a_terminated_one(job, launch):
    driver = launch()
    driver.reach(50)
    kill(driver.process)
    driver.command.append(
        "train.checkpoint_steps=1000"
    )  # so that only the signal explains the next checkpoint
    driver.start()
    driver.reach(EPOCH_STEPS)
    driver.process.send_signal(signal.SIGTERM)
    driver.wait(130)
    assert EPOCH_STEPS < saved_step(driver.run) < 2 * EPOCH_STEPS
    driver.start()
    driver.wait()
    assert_equal(outcome(driver.run), outcome("s3://vog/job"))


def test_s3_down_for_20_seconds_under_a_streamed_run(job, s3, launch):
    driver = launch(gather="stream")
    driver.reach(50)
    s3.down()
    time.sleep(20)
    s3.up()
    driver.wait()
    assert_equal(outcome(driver.run), outcome("s3://vog/job"))

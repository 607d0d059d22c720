"""An S3 server and a Ray cluster on loopback. Each stops only the processes that it started."""

import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import botocore.session
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

BIN = Path(sys.executable).parent
# As ray.cluster_utils adds a node. `ray start --address` would have to listen beyond loopback.
NODE = """
import signal, sys
from ray._private import node, parameter
node.Node(parameter.RayParams(
    gcs_address=sys.argv[1], num_cpus=2, num_gpus=0, object_store_memory=300_000_000, node_manager_port=0,
    min_worker_port=0, max_worker_port=0, dashboard_agent_listen_port=None, include_log_monitor=False,
))
print("Ray runtime started")
signal.pause()
"""


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {condition}"
        time.sleep(0.2)
    return result


def free_ports(count):
    with ExitStack() as stack:
        return [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
        ]


def start(command, log, **options):
    with log.open("ab") as file:
        return subprocess.Popen(command, stdout=file, stderr=file, start_new_session=True, **options)


def kill(process):
    """End a process from `start`, and its process group."""
    if process.poll() is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


class S3Server:
    """SeaweedFS with one bucket. Its S3 gateway is a process of its own, which can go down and come back."""

    def __init__(self, folder, stack):
        self.folder, self.stack = folder, stack
        self.key, self.secret = secrets.token_hex(10), secrets.token_hex(20)
        identities = [
            {"name": key, "credentials": [{"accessKey": key, "secretKey": self.secret}], "actions": actions}
            for key, actions in ((self.key, ["Admin"]), ("reader", ["Read", "List"]))
        ]
        (folder / "s3.json").write_text(json.dumps({"identities": identities}))
        names = [
            f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
        ]
        self.ports = dict(zip(names, free_ports(len(names)), strict=True))
        self.endpoint = f"http://127.0.0.1:{self.ports['s3.port']}"
        self.environment = {
            "AWS_ACCESS_KEY_ID": self.key,
            "AWS_SECRET_ACCESS_KEY": self.secret,
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        self._weed(
            "server -filer -dir=. -ip=127.0.0.1 -master.peers=none -master.telemetry=false -volume.max=32 "
            "-master.volumeSizeLimitMB=256 -filer.localSocket=filer.sock",
            *(f"-{name}={self.ports[name]}" for name in names[:6]),
        )
        self.up()
        wait_for(self._make_bucket)

    def _weed(self, command, *options):
        process = start(
            ["weed", "-logtostderr", *command.split(), *options],
            self.folder / "log",
            cwd=self.folder,
        )
        self.stack.callback(kill, process)
        return process

    def up(self):
        ports = self.ports
        self.gateway = self._weed(
            "s3 -ip.bind=127.0.0.1 -config=s3.json -port.iceberg=0 -localSocket=s3.sock",
            f"-filer=127.0.0.1:{ports['filer.port']}.{ports['filer.port.grpc']}",
            f"-port={ports['s3.port']}",
            f"-port.grpc={ports['s3.port.grpc']}",
        )

    def down(self):
        kill(self.gateway)

    def _make_bucket(self):
        client = botocore.session.get_session().create_client(
            "s3",
            "us-east-1",
            endpoint_url=self.endpoint,
            aws_access_key_id=self.key,
            aws_secret_access_key=self.secret,
            config=Config(retries={"total_max_attempts": 1}),
        )
        with suppress(BotoCoreError, ClientError):
            client.create_bucket(Bucket="vog")
        with suppress(BotoCoreError, ClientError):
            return client.put_object(Bucket="vog", Key="ready", Body=b"x" * 4096)


class RayCluster:
    """A head with its Jobs server, and a second node. Three CPUs in all: two workers and Ray Data."""

    def __init__(self, folder, stack, environment):
        self.folder, self.stack = folder, stack
        # With this file in its home, a head asks no cloud metadata address.
        (folder / "ray_bootstrap_config.yaml").write_text("{}")
        port, jobs_port, agent_port = free_ports(3)
        self.address, self.jobs = f"127.0.0.1:{port}", f"http://127.0.0.1:{jobs_port}"
        self.environment = environment | {
            "HOME": str(folder),
            "PATH": f"{BIN}{os.pathsep}{environment['PATH']}",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }
        self.nodes = []
        quick = {"health_check_period_ms": 2000, "health_check_failure_threshold": 3}
        options = (
            f"--head --block --no-monitor --port={port} --dashboard-port={jobs_port} --temp-dir={folder} "
            f"--dashboard-agent-listen-port={agent_port} --min-worker-port=0 --max-worker-port=0 "
            "--num-cpus=1 --num-gpus=0 --object-store-memory=300000000"
        )
        self._start(BIN / "ray", "start", *options.split(), f"--system-config={json.dumps(quick)}")
        self.add_node()

    def _start(self, *command):
        name = f"node{len(self.nodes)}"
        log = self.folder / f"{name}.log"
        own = {"VOG_CACHE": str(self.folder / name), "PYTHONUNBUFFERED": "1"}
        process = start(command, log, env=self.environment | own)
        self.stack.callback(kill, process)
        self.nodes.append(process)
        wait_for(lambda: "Ray runtime started" in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()

    def add_node(self):
        self._start(sys.executable, "-c", NODE, self.address)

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
        identity = {"name": "vog", "credentials": [{"accessKey": self.key, "secretKey": self.secret}]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity | {"actions": ["Admin"]}]}))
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
        port, jobs_port = free_ports(2)
        self.address, self.jobs = f"127.0.0.1:{port}", f"http://127.0.0.1:{jobs_port}"
        self.environment = environment | {
            "HOME": str(folder),
            "PATH": f"{BIN}{os.pathsep}{environment['PATH']}",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }
        self.nodes = []
        quick = {"health_check_period_ms": 1000, "health_check_failure_threshold": 3}
        self._start(
            "--head",
            f"--port={port}",
            f"--dashboard-port={jobs_port}",
            f"--temp-dir={folder}",
            f"--system-config={json.dumps(quick)}",
            "--no-monitor",
            "--num-cpus=1",
        )
        self.add_node()

    def _start(self, *options):
        name = f"node{len(self.nodes)}"
        log, (agent_port,) = self.folder / f"{name}.log", free_ports(1)
        common = [
            "--block",
            "--num-gpus=0",
            "--object-store-memory=300000000",
            "--min-worker-port=0",
            "--max-worker-port=0",
        ]
        process = start(
            [BIN / "ray", "start", *common, f"--dashboard-agent-listen-port={agent_port}", *options],
            log,
            env=self.environment | {"VOG_CACHE": str(self.folder / name), "PYTHONUNBUFFERED": "1"},
        )
        self.stack.callback(kill, process)
        self.nodes.append(process)
        wait_for(lambda: "Ray runtime started" in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()

    def add_node(self):
        self._start(f"--address={self.address}", "--num-cpus=2")

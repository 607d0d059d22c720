import json
import os
import subprocess
import sys

import pytest

from vog.errors import UserError
from vog.runtime import ray_session

PRIVATE_RAY = """
import json
from vog.runtime import ray_session
with ray_session(1):
    import psutil, ray
    ray.get(ray.remote(lambda: 1).remote())
    processes = psutil.Process().children(recursive=True)
    sockets = [socket for process in [psutil.Process(), *processes] for socket in process.net_connections()]
    print(json.dumps({
        "commands": [" ".join(process.cmdline()[:3]) for process in processes],
        "addresses": [socket.laddr.ip for socket in sockets if socket.status == "LISTEN"],
    }))
"""


def test_a_private_ray_keeps_to_itself(tmp_path):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    output = subprocess.check_output(
        [sys.executable, "-c", PRIVATE_RAY], env=environment | {"HOME": str(tmp_path)}
    )
    seen = json.loads(output)
    assert {address.removeprefix("::ffff:") for address in seen["addresses"]} == {"127.0.0.1"}
    assert any("gcs_server" in command for command in seen["commands"])
    # The one process that reports usage and asks the metadata addresses.
    assert not any("dashboard.py" in command or "log_monitor.py" in command for command in seen["commands"])
    assert not list(tmp_path.iterdir())


def test_a_mistake_in_a_ray_data_task_arrives_as_itself(ray_cluster):
    import ray.data

    def refuse(batch):
        raise UserError("Clip 3 is empty.")

    with pytest.raises(UserError, match=r"^Clip 3 is empty\.$"), ray_session():
        ray.data.range(1).map_batches(refuse).materialize()

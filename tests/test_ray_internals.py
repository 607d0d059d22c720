"""Each use of Ray's private parts. `private_head` has its test in test_runtime.py."""

import os
import re
import signal
import sys
from pathlib import Path

import vog
from vog.ray_internals import autoscales
from vog.training.channel import open_channel
from vog.training.distributed import _on_workers


def test_no_other_module_reaches_into_ray():
    private = re.compile(r"ray\._|\._internal|ray\.(experimental|autoscaler|train\.v2)|from unittest")
    sources = Path(vog.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if private.search(path.read_text())] == ["ray_internals.py"]


def test_a_private_ray_does_not_autoscale(ray_cluster):
    assert autoscales() is False


def test_two_workers_restart_with_a_reason_and_listen_on_loopback_alone(ray_cluster, tmp_path, capfd):
    driver, handler = os.getpid(), signal.getsignal(signal.SIGINT)

    def work(team):
        import psutil

        if team.leads and not (tmp_path / "failed").exists():
            (tmp_path / "failed").touch()
            raise OSError("a passing fault")
        print("said once", file=sys.stderr)
        team.total([0])
        pids = {driver, *(child.pid for child in psutil.Process(driver).children(recursive=True))}
        listening = [
            each for each in psutil.net_connections() if each.status == "LISTEN" and each.pid in pids
        ]
        commands = [
            str(each.info["cmdline"]) for each in psutil.process_iter(["cmdline"]) if each.pid in pids
        ]
        assert set(team.collect(os.getpid())) <= {each.pid for each in listening}
        return {each.laddr.ip.removeprefix("::ffff:") for each in listening}, commands

    with open_channel(lambda: False) as channel:
        addresses, commands = _on_workers(work, 2, [], channel)
    assert addresses == {"127.0.0.1"}
    assert any("TrainController" in command for command in commands)
    assert not any(re.search("PlacementGroupCleaner|DatasetManager", command) for command in commands)
    assert signal.getsignal(signal.SIGINT) is handler
    said = capfd.readouterr().err
    assert "all restart from the last checkpoint" in said and said.count("said once") == 1

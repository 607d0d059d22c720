import os
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import pytest
from servers import RayCluster, S3Server


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS (`weed`, from conda-forge) is not on PATH")
    with ExitStack() as stack:
        yield S3Server(tmp_path_factory.mktemp("s3"), stack)


@pytest.fixture(scope="module")
def s3(s3_server):
    """A server with the bucket `vog`, which all tests share, and the only AWS settings of this process."""
    others = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    settings = others | s3_server.environment | {"VOG_CACHE": str(s3_server.folder / "cache")}
    with mock.patch.dict(os.environ, settings, clear=True):
        yield s3_server


@pytest.fixture(scope="module")
def cluster(s3, tmp_path_factory):
    """Its nodes have the credentials. The server's address must reach them from the driver."""
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("RAY_", "AWS_ENDPOINT"))
    }
    # Ray's socket paths must be short, and pytest's folders are not.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, ExitStack() as stack:
        logs = Path(folder, "session_latest/logs")
        stack.callback(
            shutil.copytree, logs, tmp_path_factory.mktemp("ray") / "logs"
        )  # to read after a failure
        yield RayCluster(Path(folder), stack, environment)

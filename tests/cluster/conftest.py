import os
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import pytest
from servers import RayCluster, S3Server


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    """A server with the bucket `vog`, and the only AWS settings that this process sees."""
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS (`weed`, from conda-forge) is not on PATH")
    folder = tmp_path_factory.mktemp("s3")
    with ExitStack() as stack:
        server = S3Server(folder, stack)
        others = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
        settings = others | server.environment | {"VOG_CACHE": str(folder / "cache")}
        stack.enter_context(mock.patch.dict(os.environ, settings, clear=True))
        yield server


@pytest.fixture(scope="module")
def cluster(s3):
    """Its nodes have the credentials. The server's address must reach them from the driver."""
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("RAY_", "AWS_ENDPOINT"))
    }
    # Ray's socket paths must be short, and pytest's folders are not.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, ExitStack() as stack:
        yield RayCluster(Path(folder), stack, environment)

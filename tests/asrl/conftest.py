import tarfile
from pathlib import Path

import pytest

from vog.asrl.convert import from_asrl


@pytest.fixture(scope="session")
def keys():
    return Path(__file__).parent / "keys"


@pytest.fixture(scope="session")
def pristine_release(keys, tmp_path_factory):
    folder = tmp_path_factory.mktemp("asrl")
    with tarfile.open(keys / "end_to_end/release.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    return folder / "release"


@pytest.fixture(scope="session")
def asrl_store(pristine_release, ray_cluster):
    return from_asrl(str(pristine_release), str(pristine_release.with_name("store")))

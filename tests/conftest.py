import os
from pathlib import Path

import pytest
from hypothesis import settings

from vog.runtime import ray_session

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def ray_cluster():
    """One private Ray for all tests. Its CPUs are logical, so that two workers and Ray Data fit anywhere."""
    with ray_session(cpus=4):
        yield


@pytest.fixture(scope="session")
def test_data():
    """The folder of answer keys (reference/) and real samples (data/)."""
    if not os.environ.get("VOG_TEST_DATA"):
        pytest.skip("VOG_TEST_DATA is not set")
    return Path(os.environ["VOG_TEST_DATA"])

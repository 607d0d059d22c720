import subprocess
import sys
from pathlib import Path

import pytest

from vog import files
from vog.errors import UserError


def test_a_failed_write_leaves_the_old_file(tmp_path):
    url = str(tmp_path / "a [1] é" / "-file")
    files.write(url, b"old")
    with pytest.raises(KeyError), files.create(url) as file:
        file.write(b"new")
        raise KeyError
    assert files.read(url) == b"old"
    assert files.listdir(str(tmp_path / "a [1] é")) == ["-file"]


def test_remove_takes_no_patterns(tmp_path):
    for name in "a1", "a[1]":
        files.write(str(tmp_path / name), b"")
    files.remove(str(tmp_path / "a[1]"))
    assert files.listdir(str(tmp_path)) == ["a1"]


def test_a_relative_path_is_made_absolute(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert files.absolute("runs/a/") == str(tmp_path.resolve() / "runs/a")


def test_nothing_is_written_where_ray_would_delete_it(tmp_path):
    with pytest.raises(UserError, match="job's working directory"):
        files.write(str(tmp_path / "runtime_resources/working_dir_files/_ray_pkg_1/runs/a/run.json"), b"")


@pytest.mark.parametrize("url", ["", "s3://", "gs://bucket/a", "s3://key:hunter2@bucket/a"])
def test_other_locations_are_refused_without_repeating_them(url):
    with pytest.raises(UserError, match="local path or s3://") as caught:
        files.absolute(url)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("s3://b/run?endpoint_override=x", "AWS_ENDPOINT_URL"),
        ("s3://b?anonymous", "AWS_ENDPOINT_URL"),
        (Path("s3://b/run"), "as a string"),
    ],
)
def test_a_mangled_s3_url_is_refused(url, message):
    with pytest.raises(UserError, match=message):
        files.absolute(url)
    assert files.absolute("s3://b/who?.mp4") == "s3://b/who?.mp4"


def test_windows_is_pointed_to_wsl():
    as_on_windows = (
        "import sys, vog.files, vog.config; sys.platform = 'win32'\n"
        "sys.modules.update(fcntl=None, resource=None)\n"
        "from vog.cli import main; main(['data', 'check', 'store'])"
    )
    refused = subprocess.run([sys.executable, "-c", as_on_windows], capture_output=True, text=True)
    assert refused.returncode == 2 and "WSL" in refused.stderr
